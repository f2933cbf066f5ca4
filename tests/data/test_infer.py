"""Which reading wins a column, and how it carries over to later files and to new data."""

import json
from datetime import date, datetime, timedelta
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitcli
from fitcli.data.cells.dates import value_text
from fitcli.data.cells.readings import Reading
from fitcli.data.columns import why_not_numeric
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import DataError, FitError, UsageError
from tests.data.tables import days, levels, numbers, opened
from tests.support import close
from tests.support import table as csv_text

pytestmark = pytest.mark.usefixtures("cli")


def written(cells, name="v", delimiter=";", path="data.csv"):
    """A file with a column of cells, beside measurements that change from row to row."""
    rows = (f"{cell}{delimiter}{1 + row % 2}" for row, cell in enumerate(cells))
    Path(path).write_text("\n".join([f"{name}{delimiter}n", *rows]), "utf-8")
    return path


@pytest.fixture(params=[None, 1], ids=["one block", "a block a row"])
def read(request):
    def values(cells, name="v", delimiter=";", **options):
        return numbers(opened(written(cells, name, delimiter), block_bytes=request.param, **options), name)

    return values


def refusal(action, *arguments, **options):
    with pytest.raises(FitError) as raised:
        action(*arguments, **options)
    return f"{raised.value} {raised.value.hint}"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.0D+00", "-2.5d-1", "1.5D2", "2.D0"], [1, -0.25, 150, 2]),
        (["12ms", "1.5 ms", "0", "NA"], [12, 1.5, 0, None]),
        (["26,7C", "-3C", "1 °C"], [26.7, -3, 1]),
        (["101ms", "102ms", "0.5s", "250µs", "1m"], [101, 102, 500, 0.25, 60_000]),
        (["1km", "2km", "500m"], [1, 2, 0.5]),
        (["1.5GiB", "2GiB", "512MiB"], [1.5, 2, 0.5]),
        (["1 room", "2 rooms", "3 rooms"], [1, 2, 3]),
        (["12.3*", "4", "5.5#", "---", ":"], [12.3, 4, 5.5, None, None]),
        (["5%", "0", "7.5%"], [5, 0, 7.5]),
        (["0.0", "0.0", "7.5%"], [0, 0, 7.5]),
    ],
)
def test_units(read, cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(
    "cells", [["5%", "0.05"], ["0.05", "5%"], ["$5", "€5"], ["5ms", "5"], ["5", "5ms"], ["5C", "5F"], ["5M", "5G"]]
)
def test_a_cell_on_another_scale_is_refused(read, cells):
    assert "unit" in refusal(read, [cells[0]] * 20 + [cells[1], cells[0]])


@pytest.mark.parametrize(
    "cells",
    [
        ["12A", "14C", "3F"],
        ["1st", "2nd", "3rd"],
        ["1D3", "2D4"],
        ["20-45-77", "40-18-22"],
        ["12-3456", "11-0077"],
        ["10mg", "20mg", "placebo"] * 2,
        ["5A", "6A"] * 2,
        ["720p", "1080p"] * 2,
        ["2010-11", "2011-12", "2012-13"],
        ["2WD", "4WD"] * 2,
        ["1990s", "2000s"] * 2,
        ["1:10", "1:20", "1:40"],
        ["1:10", "1:10", "1:100", "1:1000"],
        ["1:2", "1:4", "1:16", "1:32"],
        ["50:50", "70:30"],
        ["1935-", "1940-", "1945-"],
        ["20-", "30-", "40-", "0"],
        ["1960-64", "1965-69", "1970-79"],
        ["2000-04", "2005-09"],
        ["1957:01", "1957:02", "1958:01"],
    ],
)
def test_codes_stay_text(cells):
    assert opened(written(cells)).columns["v"].kind == "text"


@pytest.mark.parametrize(
    "cells",
    [
        ["812", "1.234", "1.687"],
        ["5", "12", "812", "40", "1.234", "25.687"],
        ["12", "45", "1.234", "2.687", "98"],
        ["3000", "2.000", "1000", "4.000", "5000"],
    ],
)
def test_thousands_beside_bare_hundreds_are_asked_about(read, cells):
    assert "--decimal" in refusal(read, cells, delimiter=",")


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "1.414", "1.732", "2"],
        ["100", "99.875", "101.125"],
        ["1", "3.162", "10", "31.623", "100"],
        ["2023.1", "2023.2", "2023.5"],
        ["1.230", "-999", "4.567"],
        ["1.234", "9999", "4.567"],
        ["1.667", "3.333", "12", "16"],
        ["1.234", "10", "2.567", "20"],
        ["1.2000", "2.2000", "3.2000"],
        ["1.2001", "1.2003", "1.1998"],
        ["2023.25", "2023.50", "2024.00"],
        ["45288", "45289", "45290"],
    ],
)
def test_ordinary_numbers_earn_no_question(read, cells):
    assert read(cells, delimiter=",") == list(map(float, cells))


@pytest.mark.parametrize(
    ("name", "cells", "moments"),
    [
        ("v", ["Dec-23", "Jan-24", "Feb-24"], [(2023, 12, 1), (2024, 1, 1), (2024, 2, 1)]),
        ("v", ["2023Q4", "2024-Q1", "Q2 2024", "3Q24"], [(2023, 10, 1), (2024, 1, 1), (2024, 4, 1), (2024, 7, 1)]),
        ("v", ["2020-W53", "2021-W01-3", "2021M02"], [(2020, 12, 28), (2021, 1, 6), (2021, 2, 1)]),
        ("v", ["12.2023", "01.2024"], [(2023, 12, 1), (2024, 1, 1)]),
        ("v", ["Fri Jan  5 10:00:00 UTC 2024"], [(2024, 1, 5, 10)]),
        ("v", ["15/01/24", "16/01/24", "17/01/24"], [(2024, 1, 15), (2024, 1, 16), (2024, 1, 17)]),
        ("v", ["98/12/30", "99/01/02"], [(1998, 12, 30), (1999, 1, 2)]),
        ("v", ["15-Mar-55", "15-Mar-67", "15-Mar-83"], [(1955, 3, 15), (1967, 3, 15), (1983, 3, 15)]),
        ("v", ["15-Mar-70", "15-Mar-24"], [(1970, 3, 15), (2024, 3, 15)]),
        ("v", ["2024-03-09 12:00 EST", "2024-03-10 12:00 EDT"], [(2024, 3, 9, 17), (2024, 3, 10, 16)]),
        ("v", ["2024q1", "2024m5"], [(2024, 1, 1), (2024, 5, 1)]),
        ("date", ["1122023", "30122023", "31122023"], [(2023, 12, 1), (2023, 12, 30), (2023, 12, 31)]),
        ("v", ["2024-03-01 10:00 GMT+2"], [(2024, 3, 1, 8)]),
        ("date", ["2022365", "2023001"], [(2022, 12, 31), (2023, 1, 1)]),
        ("week", ["2023-01", "2023-12"], [(2023, 1, 2), (2023, 3, 20)]),
        ("TIMESTAMP_START", ["202212312330", "202301010000"], [(2022, 12, 31, 23, 30), (2023, 1, 1)]),
        ("month", ["10.2023", "11.2023"], [(2023, 10, 1), (2023, 11, 1)]),
        ("month", ["202312", "202401"], [(2023, 12, 1), (2024, 1, 1)]),
        ("date", ["20231231", "20240101"], [(2023, 12, 31), (2024, 1, 1)]),
        ("date", ["20231231.0", "20240101.0"], [(2023, 12, 31), (2024, 1, 1)]),
        ("created_at", ["20231231", "20240101"], [(2023, 12, 31), (2024, 1, 1)]),
        ("week", ["202312", "202352", "202401"], [(2023, 3, 20), (2023, 12, 25), (2024, 1, 1)]),
        ("OrderDate", ["31122023", "01012024"], [(2023, 12, 31), (2024, 1, 1)]),
        ("timestamp", ["20231231235900"], [(2023, 12, 31, 23, 59)]),
        ("Datum", ["45291", "45292,75"], [(2023, 12, 31), (2024, 1, 1, 18)]),
        ("date", ["45291", "45292.75"], [(2023, 12, 31), (2024, 1, 1, 18)]),
    ],
)
def test_dates(read, name, cells, moments):
    assert read(cells, name) == close([days(*moment) for moment in moments], 1e-15)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["10.2023", "11.2023", "12.2023"], "--date-format '%m.%Y'"),
        (["2023.9", "2023.10", "2024.1"], "--date-format '%Y.%m'"),
        (["13/03/45", "14/03/88", "15/03/05", "16/03/62"], "century"),
        (["24/01/13", "24/01/15", "24/01/17"], "--date-format '%y/%m/%d'"),
        (["31/12/19", "31/12/20", "31/12/21"], "--date-format '%d/%m/%y'"),
        (["Jan-05", "Feb-12", "Mar-03", "Apr-21"], "--date-format '%b-%d'"),
        (["Oct18", "Oct24", "Nov09", "Dec01"], "--date-format '%b%d'"),
        (["Jan-24", "Jan-25", "Jan-26"], "--date-format '%b-%d'"),
        ([f"15-Mar-{year:02}" for year in range(100)], "century"),
        (["22:00", "23:00", "00:00", "01:00", "22:00", "23:00", "00:00", "01:00"], "midnight"),
        ([f"15-Mar-{year}" for year in (40, 90, 20, 60, 80, 10)], "century"),
        ([f"15-Mar-{year % 100:02}" for year in range(1930, 2021, 10)], "century"),
        (["23:10", "00:40", "22:30", "01:15", "23:50"], "midnight"),
    ],
)
def test_what_no_cell_decides_is_asked(read, cells, words):
    assert words in refusal(read, cells)


@pytest.mark.parametrize("name", ["steps_day", "sales to date", "update", "candidate"])
def test_a_name_that_only_resembles_a_dates(read, name):
    assert read(["45288", "45289"], name) == [45288, 45289]


@pytest.mark.parametrize("hours", [range(12, 80, 6), range(49), [22, 23, 24, 30, 36, 42, 44, 47, 49]], ids=str)
def test_a_log_of_several_days(read, hours):
    cells = [f"{hour % 24:02}:00" for hour in hours]
    assert read(cells) == close([hour / 24 for hour in hours], 1e-15)
    assert read(cells, date_format="%H:%M") == close([hour % 24 / 24 for hour in hours], 1e-15)


@pytest.mark.parametrize("block_bytes", [None, 1])
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("beside", "meaning"),
    [
        (lambda hour: f"s{hour // 24}", "asked"),
        (lambda hour: hour // 24, "asked"),
        (lambda hour: f"2024-03-0{1 + hour // 24}", "time of day"),
        (lambda hour: "2024-03-01", "asked"),
        (lambda hour: hour * hour % 7, "log"),
    ],
    ids=["subject", "day", "date", "one date", "measurement"],
)
def test_several_days_of_times_beside_another_column(beside, meaning, order, block_bytes):
    hours = range(72)[::order]
    columns = {"b": list(map(beside, hours)), "t": [f"{hour % 24:02}:00" for hour in hours], "y": hours}
    Path("data.csv").write_text(csv_text(**columns))
    expected = {"log": [hour / 24 for hour in hours], "time of day": [hour % 24 / 24 for hour in hours]}

    def read_with(*given):
        return numbers(opened("data.csv", block_bytes=block_bytes, as_=given), "t")

    if meaning == "asked":
        assert "--as t=%H:%M for the time of day, or --as t=elapsed" in refusal(read_with)
    else:
        assert read_with() == close(expected[meaning], 1e-15)
    assert read_with(("t", "elapsed")) == close(expected["log"], 1e-15)
    assert read_with(("t", "%H:%M")) == close(expected["time of day"], 1e-15)


def test_times_beside_a_date_whose_first_day_is_long():
    minutes = range(3 * 1440)
    times = [f"{each // 60 % 24}:{each % 60:02}" for each in minutes]
    Path("data.csv").write_text(csv_text(date=[f"2024-03-0{1 + each // 1440}" for each in minutes], t=times, y=minutes))
    assert numbers(opened("data.csv"), "t") == close([each % 1440 / 1440 for each in minutes], 1e-15)


def test_subjects_in_files_of_their_own_are_not_one_log():
    times = [f"{hour:02}:00" for hour in range(24)]
    for name in "abc":
        Path(name).write_text(csv_text(subject=[name] * 24, t=times, y=range(24)))
    assert "midnight" in refusal(numbers, opened(["a", "b", "c"]), "t")


def test_a_log_that_is_said_to_be_one_may_pause_but_not_go_back(read):
    hours, given = [6, 14, 22, 30, 38, 46, 54], (("v", "elapsed"),)
    cells, expected = [f"{hour % 24}:00" for hour in hours], close([hour / 24 for hour in hours], 1e-15)
    assert read(cells, as_=given) == expected
    assert adopted(trained(cells, as_=given), cells) == expected
    assert "midnight" in refusal(read, ["9:00", "17:00", "9:00", "17:00"], as_=given)


def test_subjects_who_share_a_day_are_not_one_log(cli):
    subjects, hours = "aaaabbbbccd", range(0, 66, 6)
    times = [f"{hour % 24:02}:00" for hour in hours]
    assert "midnight" in cli.error("fit -x time", csv_text(subject=subjects, time=times, y=hours))


def test_subjects_whose_days_start_in_the_morning_are_asked_about(cli):
    rows = "".join(f"{subject},{hour % 24:02}:00,{hour % 24}\n" for subject in "abc" for hour in range(8, 32))
    assert "midnight" in cli.error("fit -x time", "subject,time,y\n" + rows)
    assert cli.estimates("-x time --date-format %H:%M", "subject,time,y\n" + rows)[1] == close(24)


@pytest.mark.parametrize("hours", [range(21, 25), range(20, 30), range(12, 80, 3), range(3, 9)], ids=str)
def test_a_log_reads_the_same_newest_first(read, hours):
    hours = [hours[0] - 1, *hours][::-1]
    assert read([f"{hour % 24:02}:00" for hour in hours]) == close([hour / 24 for hour in hours], 1e-15)


def test_dates_do_not_say_which_side_of_midnight_a_bedtime_is(cli):
    beds = ["23:10", "00:20", "22:50", "01:05", "23:40", "00:45", "22:30"]
    rows = "".join(f"2024-03-0{day},{bed},{day % 3}\n" for day, bed in enumerate(beds, 1))
    assert "midnight" in cli.error("fit -x bed", "date,bed,y\n" + rows)


def test_a_log_may_have_lines_a_little_out_of_order(read):
    minutes = [1080, 1320, 1319, 1500, 1800, 2160, 2158, 2500, 2800, 2900]
    assert read([f"{each // 60 % 24:02}:{each % 60:02}" for each in minutes]) == close(
        [each / 1440 for each in minutes], 1e-15
    )
    assert read(["00:02", "00:01", "00:00", "23:59", "23:58"]) == close([each / 1440 for each in range(1442, 1437, -1)])


def test_a_log_runs_on_through_gaps_and_files_and_is_read_again_by_its_model():
    paths = [
        written(["18:00", "NA", "00:00", "06:00"], path="a.csv"),
        written(["12:00", "18:00", "00:00"], path="b.csv"),
    ]
    training, again = opened(paths, block_bytes=1), opened(paths[0])
    assert numbers(training, "v") == [0.75, None, 1, 1.25, 1.5, 1.75, 2]
    again.adopt({"v": Reading.from_json(training.readings["v"].to_json())}, ["v"])
    assert numbers(again, "v") == [0.75, None, 1, 1.25]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["58:00", "59:30", "1:00:00", "1:01:00"], [3480, 3570, 3600, 3660]),
        (["00:05", "12:33", "01:02:03", "1-00:00:01"], [5, 753, 3723, 86_401]),
        (["10:59:30", "11:00", "11:00:30"], [39_570, 39_600, 39_630]),
        (["P0D", "PT43200S", "PT86400S", "P2D"], [0, 43_200, 86_400, 172_800]),
    ],
)
def test_durations_that_leave_out_a_part(read, cells, seconds):
    assert read(cells) == close([each / 86_400 for each in seconds], 1e-15)


@pytest.mark.parametrize("cells", [["20C", "25C"] * 2, ["10mg", "20mg"] * 2, ["1.5A", "2A"] * 2, ["1mg", "5mg"] * 2])
def test_repeated_quantities_are_numbers(cells):
    assert opened(written(cells)).columns["v"].kind == "number"


@pytest.mark.parametrize(
    ("name", "kind"), [("set score", "text"), ("score time", "duration"), ("duration", "duration")]
)
def test_a_name_tells_scores_from_times(name, kind):
    assert opened(written(["21:15", "19:21", "21:18"], name)).columns[name].kind == kind


def test_a_limit_among_numbers_is_named_as_one(read):
    assert "a limit" in refusal(read, ["0.5", "<0.1", "0.7"])


def test_quarter_hours_are_no_dilutions(read):
    assert read(["1:15", "1:30"]) == close([75 / 1440, 90 / 1440])


@pytest.mark.parametrize("cell", ["20230229", "20231301", "20230100", "2023011", "-20230101"])
def test_digits_that_are_no_date(read, cell):
    assert "not a date" in refusal(read, ["20240229", cell, "20240301"], "date")


def test_an_hour_after_many_minutes_is_not_misread():
    path = written([*["59:00"] * 1500, "1:00:00"])
    assert "--date-format" in refusal(numbers, opened(path), "v")
    assert numbers(opened(path, date_format="%M:%S"), "v")[-2:] == close([59 / 1440, 60 / 1440], 1e-15)


def test_dates_with_no_year_may_not_pass_new_year(read):
    assert "New Year" in refusal(read, ["Dec 30", "Dec 31", "Jan 01"], date_format="%b %d")
    assert "New Year" in refusal(read, ["Jan 02", "Jan 01", "Dec 31", "Dec 30", "Dec 29"], date_format="%b %d")
    assert read(["Jan 01", "Dec 30", "Dec 31"], date_format="%b %d") == [0, 363, 364]


@pytest.mark.parametrize("text", ["[[1,2],[2,null]]", "[1, 2]\n[2, 4]\n", "[\n [\n  1,\n  2\n ]\n]"])
def test_json_lists_are_refused_as_such(text):
    Path("lists.json").write_text(text)
    assert "@csv" in refusal(opened, "lists.json")


def test_points_in_another_column_do_not_outweigh_bare_hundreds():
    Path("two.csv").write_text("a,b,y\n812,-999,0.5\n1.234,1.234,1.5\n1.687,1.687,2.5\n")
    assert "--decimal" in refusal(numbers, opened("two.csv"), "a")
    assert numbers(opened("two.csv"), "b") == [-999, 1.234, 1.687]


def test_a_year_first_is_noticed_after_a_long_first_day():
    cells = [f"24/01/{day} 10:00" for day in (13, 14, 15) for _ in range(1100)]
    assert "year first" in refusal(numbers, opened(written(cells)), "v")


def test_years_that_wrap_after_the_first_rows_are_refused():
    cells = [f"15-Mar-{year % 100:02}" for year in range(2024, 1950, -1) for _ in range(200)]
    assert "century" in refusal(numbers, opened(written(cells)), "v")


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["18:00", "6:15 pm", "7pm"], [64_800, 65_700, 68_400]),
        (["36:10:05", "-0:30:00", "100:00:00.5"], [130_205, -1800, 360_000.5]),
        (["1:23.4", "0:59.95"], [83.4, 59.95]),
        (["1 days 02:00:00", "-1 day, 23:00:00", "2-00:00:01"], [93_600, -3600, 172_801]),
        (["45s", "50s", "1m30.5s", "1h 2m", "PT1H30M"], [45, 50, 90.5, 3720, 5400]),
        (["22:00", "23:30", "00:30", "04:00"], [79_200, 84_600, 88_200, 100_800]),
        (["0:00", "1:00", "4:00", "23:00"], [0, 3600, 14_400, 82_800]),
        (["20:00", "22:00", "06:00"], [72_000, 79_200, 108_000]),
        (["09:00", "17:00", "08:00", "16:00"], [32_400, 61_200, 28_800, 57_600]),
    ],
)
def test_durations(read, cells, seconds):
    assert read(cells) == close([each / 86_400 for each in seconds], 1e-15)


def test_a_format_settles_times(read):
    assert read(["75:30", "1:05"], date_format="%M:%S") == close([4530 / 86_400, 65 / 86_400])
    assert read(["23:00", "00:00", "23:00", "00:00", "06:00"], date_format="%H:%M") == close(
        [23 / 24, 0, 23 / 24, 0, 0.25]
    )
    assert "not a time" in refusal(read, ["1:10", "1:70", "1:15"])
    assert "not a date" in refusal(read, ["2024-01-01", "18:00", "2024-01-02"])


FORMATS = [
    *("%c", "%x %X", "%d|%m|%Y %I.%M %p", "%A %B %d %Y", "%Y-%j", "%G-W%V-%u", "%Y week %U %w", "%Y %W %a"),
    *("%Y%m%d%H%M%S", "%Y-%m-%dT%H:%M:%S.%f", "%b %d, %Y at %Hh%M", "Q1 %m.%Y", "%y%m%d"),
]


@given(st.sampled_from(FORMATS), st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2020, 1, 1)), min_size=1))
def test_formats_are_read_as_strptime_reads_them(date_format, moments):
    cells = [moment.strftime(date_format) for moment in moments]
    expected = [(datetime.strptime(cell, date_format) - datetime(1970, 1, 1)) / timedelta(1) for cell in cells]
    assert numbers(opened({"v": cells}, date_format=date_format), "v") == expected


def test_a_format_leaves_other_columns_alone():
    Path("data.csv").write_text("a,b,y\n10.2023,2024-01-02,12.3456\n11.2023,2024-01-03,13.4567\n")
    found = [numbers(opened("data.csv", date_format="%m.%Y"), name)[0] for name in "aby"]
    assert found == [days(2023, 10, 1), days(2024, 1, 2), 12.3456]
    with pytest.raises(UsageError, match="can't apply"):
        opened("data.csv", date_format="%d/%m/%Y")


@given(st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2500, 1, 1)), min_size=1), st.sampled_from("-/"))
def test_days_and_remainders_add_up_to_the_time_stamp(moments, gap):
    table = opened(written([moment.isoformat().replace("-", gap) for moment in moments]))
    (block,) = table.scan(["v"], [], lambda block: block)
    remainders = block.remainders.get(0, [0] * len(moments))
    for moment, value, rest in zip(moments, block.numbers[0], remainders, strict=True):
        microseconds = (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)
        assert abs((Fraction(value) + Fraction(rest)) * 86_400_000_000 - microseconds) < 1e-4


@given(st.integers(-(10**11), 10**11))
def test_a_duration_is_read_back_from_its_text(milliseconds):
    value = milliseconds / 86_400_000
    assert numbers(opened({"v": [value_text(value, "duration")]}), "v") == [value]


def test_value_text():
    assert value_text(1.5, "duration") == "36:00:00"
    assert value_text(days(2024, 1, 2), "date") == "2024-01-02"
    assert value_text(days(2024, 1, 2, 3, 4, 5, 6000), "date") == "2024-01-02T03:04:05.006"


@pytest.mark.parametrize(
    ("cells", "options", "expected", "notice"),
    [
        (['"EU"', '"NA"', "NA"], {}, ["EU", "NA", None], "--na NA"),
        (["EU", "NA", "AS"], {}, ["EU", None, "AS"], "--not-na NA"),
        (["EU", "NA", "AS"], {"not_na": ("NA",)}, ["EU", "NA", "AS"], None),
        (['"EU"', '"NA"'], {"na": ("NA",)}, ["EU", None], None),
        (["male", "NA", "female"], {}, ["male", None, "female"], None),
        (["-", "+", "-"], {}, ["-", "+", "-"], None),
        (["a", "-", "b"], {}, ["a", None, "b"], None),
    ],
)
def test_spellings_of_missing_that_are_levels(cells, options, expected, notice):
    table = opened(written(cells), **options)
    assert levels(table, "v") == expected
    assert notice in table.notices[0] if notice else not table.notices


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1.2G", "500M", "12K"], "mixes units"),
        (["<0.1", "<0.5", "3"], "limits"),
        (["10-20", "20-30"], "ranges"),
        (["11/23", "12/23"], "--date-format"),
        (["1:10", "1:20", "1:40"], "ratios"),
        (["5 janv. 2024", "6 janv. 2024"], "--date-format"),
        (["ND", "ND", "ND", "3"], "--na"),
        (["1935-", "1940-"], "--as v=number"),
        (["1957:01", "1957:02"], "--as v=%Y:0%q for quarters"),
        (["1957:1", "1957:2"], "--as v=%Y:%q for quarters"),
        (["red", "green"], "the caller's hint"),
    ],
)
def test_the_cause_of_a_column_of_text(cells, words):
    error = why_not_numeric(opened({"v": cells}).columns["v"], "data", "the caller's hint")
    assert words in f"{error} {error.hint}"


def trained(cells, name="v", **options):
    """The column's reading, as it comes back from a saved model."""
    table = opened(written(cells, name), **options)
    numbers(table, name)
    return Reading.from_json(json.loads(json.dumps(table.readings[name].to_json())))


def adopted(reading, cells, name="v", **options):
    table = opened(written(cells, name), **options) if isinstance(cells, list) else None
    table = table or Table.of_cells("--at", {name: cells}, ReadOptions(**options))
    table.adopt({name: reading}, [name])
    return numbers(table, name)


def test_new_data_follows_the_training_data_unless_it_says_otherwise():
    month_first = trained(["01/02/2024"], date_format="%m/%d/%Y")
    assert adopted(month_first, ["03/04/2024"]) == [days(2024, 3, 4)]
    assert adopted(month_first, ["03/04/2024", "13/04/2024"])[0] == days(2024, 4, 3)
    assert adopted(month_first, ["03/04/2024"], date_format="%d/%m/%Y") == [days(2024, 4, 3)]
    assert adopted(month_first, ["03-04-2024 06:00"]) == [days(2024, 3, 4, 6)]
    assert adopted(month_first, "2024-03-04") == [days(2024, 3, 4)]
    assert adopted(trained(["24/01/13"], date_format="%y/%m/%d"), "24/02/03") == [days(2024, 2, 3)]
    assert adopted(trained(["15-Mar-55", "15-Mar-75"]), "15-Mar-60") == [days(1960, 3, 15)]
    commas = trained(["1.234", "5"], decimal=",")
    assert [adopted(commas, ["2.345"]), adopted(commas, ["2.345", "2.5"])[0]] == [[2345], 2.345]
    assert [adopted(commas, "1.5"), adopted(commas, "1,5")] == [[1.5], [1.5]]
    assert adopted(trained(["1,5"]), "1.125") == [1.125]
    assert "--decimal" in refusal(adopted, trained(["1.5"]), ["1,125"])
    assert adopted(trained(["1", "-999"], na=("-999",)), ["2", "-999.0"]) == [2, None]
    night = trained(["22:00", "23:00", "01:00"])
    assert adopted(night, ["21:00", "03:00"]) == close([21 / 24, 27 / 24])


@pytest.mark.parametrize("training", [["20231230", "20231231"], ["45290", "45291"], ["2023-12-30"]])
@pytest.mark.parametrize("cell", ["20240101", "45292", "2024-01-01"])
def test_a_date_may_be_written_another_way_in_new_data(training, cell):
    assert adopted(trained(training, "date"), cell, "date") == [days(2024, 1, 1)]


def test_a_scale_is_converted_or_refused():
    assert adopted(trained(["5ms"]), ["2s"]) == [2000]
    assert adopted(trained(["5ms"]), "7") == adopted(trained(["5%"]), "7") == [7]
    for training, cell in (("5", "7%"), ("5%", "0.07"), ("5ms", "7kg"), ("5", "7ms"), ("$5", "€7")):
        assert "training data" in refusal(adopted, trained([training]), [cell])


def test_a_reading_with_no_unit_passes_over_percent_and_currency_signs():
    assert adopted(Reading("number"), ["20231229", "45290"], "date") == [20231229, 45290]
    assert adopted(Reading("number"), ["30%", "0.3", "$2"]) == [30, 0.3, 2]


def test_a_reading_may_take_times_alone_as_dates():
    reading = Reading("date", order="time alone", first_year=1969)
    assert adopted(reading, ["23:00", "01:00"]) == close([23 / 24, 1 / 24])
    assert adopted(reading, "1970-01-01 06:00") == [0.25]


@pytest.mark.parametrize(
    "value",
    [
        *(None, "number", {}, {"kind": "empty"}, {"kind": ["number"]}, {"kind": "number", "colour": "red"}),
        *({"kind": "number", "decimal": ";"}, {"kind": "date", "date_format": "%Q"}, {"kind": "text", "missing": "NA"}),
        *({"kind": "date", "first_year": True}, {"kind": "duration", "day_starts": float("nan")}),
    ],
)
def test_a_malformed_reading(value):
    with pytest.raises(ValueError, match="reading"):
        Reading.from_json(value)


def test_several_files_share_one_reading():
    Path("empty.csv").touch()
    first, second = written(["5ms", "6ms"], path="a.csv"), written(["2s"], path="b.csv")
    table = opened(["empty.csv", first, "empty.csv", second])
    assert numbers(table, "v") == [5, 6, 2000]
    assert "empty.csv has no rows" in table.notices
    with pytest.raises(DataError, match=r"b\.csv.*bare numbers.*percent.*a\.csv"):
        numbers(opened([written(["5%"], path="a.csv"), written(["0.3"], path="b.csv")]), "v")
    files = [written(["22:00", "23:00"], path="a.csv"), written(["00:00", "01:00"], path="b.csv")]
    assert numbers(opened(files), "v") == close([22 / 24, 23 / 24, 1, 25 / 24])


@given(st.dates(date(1972, 1, 1), date(2040, 1, 1)), st.integers(1, 40), st.sampled_from(["dmy", "mdy", "ymd"]))
def test_short_dates_are_read_rightly_or_asked_about(start, step, order):
    dates = [start + timedelta(step * count) for count in range(12)]
    table = opened({"v": [each.strftime("/".join(f"%{part}" for part in order)) for each in dates]})
    try:
        found = numbers(table, "v")
    except DataError as error:
        assert "--date-format" in error.hint
    else:
        assert found == [(each - date(1970, 1, 1)).days for each in dates]


SECONDS_IN = {"ns": Fraction(1, 10**9), "µs": Fraction(1, 10**6), "ms": Fraction(1, 1000), "s": 1, "min": 60, "h": 3600}


@given(st.lists(st.tuples(st.integers(-999, 999), st.sampled_from(sorted(SECONDS_IN)), st.sampled_from(["", " "]))))
def test_mixed_units_are_put_on_one_scale(quantities):
    quantities = [(1, "ms", ""), *quantities]
    table = opened(written([f"{size}{gap}{unit}" for size, unit, gap in quantities]))
    found = numbers(table, "v")
    scale = Fraction(SECONDS_IN[table.readings["v"].unit])
    assert found == close([float(size * SECONDS_IN[unit] / scale) for size, unit, _ in quantities], 1e-15)


@given(
    st.lists(st.tuples(st.integers(1900, 2100), st.integers(1, 4)), min_size=1),
    st.sampled_from(["{0}Q{1}", "{0}-Q{1}", "{0} q{1}", "Q{1} {0}", "Q{1}/{0}", "{1}Q{0}"]),
)
def test_a_quarter_is_its_first_day(quarters, form):
    found = numbers(opened(written([form.format(*quarter) for quarter in quarters])), "v")
    assert found == [days(year, 3 * quarter - 2, 1) for year, quarter in quarters]


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59)), min_size=1),
    st.sampled_from(["{} days {:02}:{:02}:{:02}", "{}-{:02}:{:02}:{:02}", "P{}DT{}H{}M{}S", "{}d {}h {}m {}s"]),
)
def test_a_duration_is_the_sum_of_its_parts(durations, form):
    expected = [timedelta(day, hours=hour, minutes=minute, seconds=second) for day, hour, minute, second in durations]
    found = numbers(opened(written([form.format(*parts) for parts in durations])), "v")
    assert found == close([each / timedelta(1) for each in expected], 1e-15)


@given(st.lists(st.dates(date(1940, 1, 1), date(2049, 1, 1)), min_size=1), st.sampled_from([int, float, str]))
def test_dates_in_digits_are_dates_in_any_type(dates, as_type):
    dates = [date(2024, 2, 29), *dates]
    expected = [(each - date(1970, 1, 1)).days for each in dates]
    packed = [as_type(each.strftime("%Y%m%d")) for each in dates]
    serials = [as_type((each - date(1899, 12, 30)).days) for each in dates]
    for cells in (packed, serials):
        assert numbers(opened(written(cells, "date")), "date") == numbers(opened({"date": cells}), "date") == expected


@given(
    st.integers(0, 1439),
    st.lists(st.integers(6, 300), min_size=6, max_size=40),
    st.sampled_from([1, -1]),
    st.sampled_from([None, 50]),
)
def test_a_log_keeps_its_steps_in_either_order(start, steps, order, block_bytes):
    minutes = list(accumulate([start, *steps]))[::order]
    table = opened(written([f"{each // 60 % 24}:{each % 60:02}" for each in minutes]), block_bytes=block_bytes)
    assert numbers(table, "v") == close([each / 1440 for each in minutes], 1e-15)


PIECES = [*"0123456789", *"0123456789", *".,:-/ +%$DTQWhms", "Jan", "pm", "days", "2024", "12", "µ", "\udce9", "NA"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1), st.sampled_from(["v", "date"]))
def test_any_cells_give_a_value_each_or_a_clear_error(cells, name):
    try:
        found = numbers(opened({name: cells}, skip_bad_rows=True), name)
    except DataError as error:
        assert name in str(error)
    else:
        assert len(found) == len(cells)


@pytest.mark.parametrize("name", ["duration", "Elapsed", "run_time", "shift length"])
@pytest.mark.parametrize("hours", [[21, 22, 3, 5, 9], [0, 6, 12, 18] * 2, [1, 2, 23, 22, 20]], ids=str)
def test_lengths_of_time_never_pass_midnight(read, name, hours):
    assert read([f"{hour}:00:00" for hour in hours], name) == close([hour / 24 for hour in hours], 1e-15)


def test_a_pick_up_time_is_a_time_of_day(read):
    assert read(["22:00", "23:00", "01:00"], "pick_up_time") == close([22 / 24, 23 / 24, 25 / 24], 1e-15)


def test_no_clock_shows_half_past_24(read):
    assert read(["23:00", "24:30", "9:30", "15:00"]) == close([23 / 24, 24.5 / 24, 9.5 / 24, 15 / 24], 1e-15)


@pytest.mark.parametrize("options", [{}, {"date_format": "%Y.%m"}])
def test_october_stored_as_a_number(read, options):
    months = [days(2022, 9, 1), days(2022, 10, 1), days(2022, 11, 1), days(2023, 1, 1)]
    assert read(["2022.09", "2022.1", "2022.11", "2023.01"], "date", **options) == months
    assert read(["2022.9", "2022.10", "2022.11", "2023.1"], "date", date_format="%Y.%m") == months
    assert read(["2022.1", "2022.11"], "date", date_format="%Y.%m") == months[1:3]
    assert read(["2022.11", "2022.12", "2023.1"], "date", **options)[-1] == months[-1]
    assert adopted(trained(["2022.08", "2022.09"], "date"), ["2022.1", "2022.11"], "date") == months[1:3]


def test_minutes_and_seconds_stay_so(read):
    assert read(["1:23.5", "1:25"]) == read(["1:23.5", "1:25.0"]) == close([83.5 / 86_400, 85 / 86_400], 1e-15)
    assert read(["4:30", "5:15"], "pace") == close([270 / 86_400, 315 / 86_400], 1e-15)
    assert read(["4:30", "5:15"], "pace (h:mm)") == close([270 / 1440, 315 / 1440], 1e-15)
    assert adopted(trained(["1:23.4", "1:26.4"]), "1:25") == close([85 / 86_400], 1e-15)
    assert "pass the hour" in refusal(read, ["59:58.5", "59:59.5", "00:00.5", "00:01.5"])


@pytest.mark.parametrize("ages", [["7d", "14d", "21d", "1m", "3m", "6m"], ["1h", "6h", "12h", "7d", "1m", "3m"]])
def test_beside_days_m_may_be_months(cli, ages):
    assert "mixes units" in cli.error("fit", csv_text(age=ages, y=range(6)))


def test_a_unit_after_a_space_does_not_make_spaces_the_delimiter(cli):
    assert 'column "area" holds text such as "55 m2"' in cli.error("fit", "area,y\n55 m2,9\n60 m2,12\n80 m2,14\n")


@pytest.mark.parametrize(
    ("name", "cells", "moments"),
    [
        ("v", ["Mar  9 10:00:00", "Mar 14 11:00:00"], [(1970, 3, 9, 10), (1970, 3, 14, 11)]),
        ("v", ["Mar 14 10:00", "Mar 14 11:30"], [(1970, 3, 14, 10), (1970, 3, 14, 11, 30)]),
        ("v", ["Mar 30", "Mar 31", "Apr 1"], [(1970, 3, 30), (1970, 3, 31), (1970, 4, 1)]),
        ("v", ["11/13/2023, 8:18:00\u202fPM"], [(2023, 11, 13, 20, 18)]),
        ("v", ["2023-11-03 20:18:00 +0100 CET"], [(2023, 11, 3, 19, 18)]),
        ("v", ["Jan-49", "Feb-49", "Dec-60"], [(1949, 1, 1), (1949, 2, 1), (1960, 12, 1)]),
        ("birth_date", ["03/15/28", "03/15/44"], [(1928, 3, 15), (1944, 3, 15)]),
        ("birth_date", ["03/15/98", "03/15/04"], [(1998, 3, 15), (2004, 3, 15)]),
        ("maturity", ["03/15/36", "03/15/55"], [(2036, 3, 15), (2055, 3, 15)]),
        ("v", ["01MAR23:10:00:00"], [(2023, 3, 1, 10)]),
        ("epiweek", ["202352", "202401"], [(2023, 12, 25), (2024, 1, 1)]),
        ("quarter", ["2021-02", "2021-04", "2022-01"], [(2021, 4, 1), (2021, 10, 1), (2022, 1, 1)]),
        ("quarter", ["2021-01", "2021-04", "2021-07"], [(2021, 1, 1), (2021, 4, 1), (2021, 7, 1)]),
    ],
)
def test_dates_that_leave_something_to_their_column(read, name, cells, moments):
    assert read(cells, name) == close([days(*moment) for moment in moments])


def test_a_system_log_may_not_pass_new_year(read):
    assert "New Year" in refusal(read, ["Dec 30 10:00:00", "Dec 31 10:00:00", "Jan  1 10:00:00", "Jan  2 10:00:00"])


@pytest.mark.parametrize(("name", "seconds"), [("5k_time", 1125), ("minutes", 1125), ("lap_start", 67_500)])
def test_a_name_tells_minutes_from_hours(read, name, seconds):
    assert read(["18:45"], name) == close([seconds / 86_400])


def test_a_clock_that_goes_from_12_to_1_is_refused(read):
    cells = ["11:00", "11:30", "12:15", "1:00", "1:30"]
    assert "am and pm" in refusal(read, cells)
    assert read(["3:00", "6:00", "9:00", "12:00"] * 2) == close([0.125, 0.25, 0.375, 0.5] * 2)
    assert read(cells, "duration") == close([hours / 24 for hours in (11, 11.5, 12.25, 1, 1.5)])


def test_currencies_written_in_letters(read):
    assert read(["Rs. 1,234.50", "Rs 812", "₹ 5"]) == [1234.5, 812, 5]
    assert read(["8 oz", "4 oz", "1 lb"]) == [8, 4, 16]
    assert opened(written(["Rs101", "Rs102"])).columns["v"].kind == "text"


def test_new_data_between_commas_has_decimal_points():
    def read_after(training, cells=("1.125",)):
        table = opened(written(cells, delimiter=","))
        table.adopt({"v": trained(training)}, ["v"])
        return numbers(table, "v")

    assert read_after(["1,5"]) == [1.125]
    assert "--decimal" in refusal(read_after, ["1.200,5"])
    assert "--decimal" in refusal(read_after, ["1,5"], ["950", "1.250", "2.100"])


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1:01.2", "59.8", "1:00.0"], [61.2, 59.8, 60]),
        (["1 hr 30 min", "45 min", "2 hours 5 minutes", "1 min 5 sec"], [5400, 2700, 7500, 65]),
    ],
)
def test_durations_as_people_write_them(read, cells, seconds):
    assert read(cells) == close([each / 86_400 for each in seconds])


def test_lengths_that_could_be_a_races_are_asked_about(read):
    cells, minutes = ["18:45", "25:03", "31:15"], [1125, 1503, 1875]
    assert "%M:%S" in refusal(read, cells)
    assert read(cells, "hours") == read(cells, date_format="%H:%M") == close([each / 1440 for each in minutes])
    assert read(cells, date_format="%M:%S") == close([each / 86_400 for each in minutes])
    assert read(["37:30", "40:00"]) == close([37.5 / 24, 40 / 24])
    assert adopted(trained(cells, date_format="%H:%M"), ["25:03"]) == close([1503 / 1440])


PACKED_DATES = [20230105, 20230217, 20231130]


@pytest.mark.parametrize("is_in_memory", [False, True])
@pytest.mark.parametrize(
    ("name", "cells", "kind", "expected"),
    [
        ("date", PACKED_DATES, "number", PACKED_DATES),
        ("jour", PACKED_DATES, "%Y%m%d", [days(2023, 1, 5), days(2023, 2, 17), days(2023, 11, 30)]),
        ("v", ["10.2023", "11.2023"], "number", [10.2023, 11.2023]),
        ("v", ["5A", "6A"] * 2, "number", [5, 6, 5, 6]),
        ("v", ["01/02/2024"], "%m/%d/%Y", [days(2024, 1, 2)]),
        ("v", ["1957:02"], "%Y:0%q", [days(1957, 4, 1)]),
        ("v", ["1:10", "1:20", "1:40"], "%M:%S", [70 / 86_400, 80 / 86_400, 100 / 86_400]),
        ("pace", ["25:03", "31:17"], "%H:%M", [1503 / 1440, 1877 / 1440]),
    ],
)
def test_as_overrules_a_reading_and_a_model_keeps_it(name, cells, kind, expected, is_in_memory):
    source, given = {name: cells} if is_in_memory else written(cells, name), ((name, kind),)
    assert numbers(opened(source, as_=given), name) == close(expected, 1e-15)
    assert adopted(trained(cells, name, as_=given), cells, name) == close(expected, 1e-15)


def test_as_makes_a_category_of_distinct_numbers_in_every_file(cli):
    paths = [written([4, 6], path="a.csv"), written(["4.0", 10], path="b.csv")]
    found = fitcli.fit(paths, formula="n ~ v", as_={"V": "category"}).to_dict()
    assert [each["term"] for each in found["coefficients"]] == ["intercept", "v[6]", "v[10]"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--as x", "COLUMN=KIND"),
        ("--as x=date", "%d/%m/%Y"),
        ("--as x=%Q", "can't follow --as"),
        ("--as z=number", 'no column "z"'),
        ("--as x=number --as x=category", "two kinds"),
    ],
)
def test_a_wrong_as_is_refused(cli, options, words):
    assert words in cli.error(f"fit {options}", "x,y\n1,2\n2,3\n3,5\n", code=2)


def test_what_only_resembles_those_labels_is_read(read):
    assert read(["12.50-", "3.00-"]) == [-12.5, -3]
    assert read(["12", "5-", "7"]) == [12, -5, 7]
    assert read(["2001-12", "2002-12"]) == [days(2001, 12, 1), days(2002, 12, 1)]
    assert "not a date" in refusal(read, ["2001-11", "2001-12", "2001-13"])
    assert read(["1957:01", "1200:45"]) == close([(1957 + 1 / 60) / 24, 1200.75 / 24])


@pytest.mark.parametrize("cell", ["rotary", "3+", "5L"])
def test_a_word_among_numbers_may_be_a_level(read, cell):
    assert "cat(v)" in refusal(read, ["4", "6", "8", cell])


@pytest.mark.parametrize("rows_before", [3, 1500])
def test_a_few_commas_beside_decimal_points_may_be_lists(rows_before):
    Path("data.csv").write_text("sources,y\n" + "7,0.5\n" * rows_before + '"18,19",1.5\n')
    assert "--as sources=number" in refusal(numbers, opened("data.csv"), "sources")
    assert numbers(opened("data.csv", as_=(("sources", "number"),)), "sources")[-1] == 18.19


@pytest.mark.parametrize("hours", [range(0, 60, 6), range(18, 54, 6)], ids=str)
def test_the_options_that_a_question_offers_answer_it(cli, hours):
    data = csv_text(site="a" * len(hours), t=[f"{hour % 24}:00" for hour in hours], y=hours)
    assert "--as t=elapsed" in cli.error("fit -x t", data)
    assert cli.estimates("-x t --as t=elapsed", data) == close([0, 24], abs=1e-9)
