"""Made-up tables of each kind, written on first use."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("FITCLI_BENCHMARK_DATA", Path(tempfile.gettempdir(), "fitcli-benchmark")))
SUFFIXES = {"gzip": "csv.gz", "parquet": "parquet", "parts": "parquet", "jsonl": "jsonl", "xlsx": "xlsx"}


def table(rows, features, kind="linear"):
    """The path of a table. A process of its own writes it, so that this one stays small."""
    path = FOLDER / f"{kind}-{rows}x{features}.{SUFFIXES.get(kind, 'csv')}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{path.name}")
        subprocess.run([sys.executable, __file__, str(draft), str(rows), str(features), kind], check=True)
        draft.rename(path)
    return path


def target(kind, x, score, random):
    import numpy as np

    rows = len(score)
    if kind == "logistic":
        return (random.random(rows) < 1 / (1 + np.exp(-0.4 * score))).astype(int)
    if kind == "counts":
        return random.poisson(np.exp(1 + 0.15 * score))
    if kind == "classes":
        best = np.argmax(np.array([0 * score, 0.4 * score, -0.3 * score]) + random.gumbel(size=(3, rows)), axis=0)
        return np.array(["bus", "car", "train"])[best]
    if kind in ("decay", "decays"):
        return 60 * np.exp(-x[:, 0] / 400) + 20 + random.normal(size=rows)
    noise = random.standard_t(3, rows) if kind == "outliers" else random.normal(size=rows)
    return 10 * score + 5 * noise


def columns_of(rows, features, kind):
    import numpy as np
    import polars as pl

    def labels(count):
        return "g" + pl.Series(random.integers(count, size=rows)).cast(pl.String)

    def one_of(*texts):
        return pl.Series(texts).gather(random.integers(len(texts), size=rows))

    random = np.random.default_rng(rows + features)
    z = random.normal(size=(rows, features))
    x = z * random.uniform(1, 50, features) + random.uniform(-50, 100, features)
    if kind in ("decay", "decays"):
        x = random.uniform(0, 1500, (rows, features))
    y = target(kind, x, z @ random.normal(size=features), random)
    columns = {f"x{j + 1}": x[:, j] for j in range(features)}
    if kind == "collinear":
        columns["x3"] = x[:, 0].round(6) + x[:, 1].round(6)
    elif kind == "ill-conditioned":
        columns |= {"x1": 1.7e9 + np.arange(rows), "x3": x[:, 1] + 1e-3 * z[:, 2]}
    elif kind == "labelled":
        columns |= {
            "few": labels(500),
            "group": labels(1000),
            "many": labels(100_000),
            "w": random.uniform(0.5, 2, rows),
        }
    elif kind == "decays":
        columns["group"] = labels(1000)
    elif kind == "panel":
        firm, year = random.integers(100_000, size=rows), random.integers(50, size=rows)
        effects = random.normal(size=100_000)[firm] + random.normal(size=50)[year]
        columns = {"firm": firm, "year": year} | {name: z[:, j] + effects / 2 for j, name in enumerate(columns)}
        y = y / 10 + effects
    elif kind == "doses":
        curve, dose = np.arange(rows) // 20, np.resize(np.repeat(np.logspace(-3, 2, 10), 2), rows)
        ranges = ((80, 110), (-5, 15), (-1.8, 0.8), (0.7, 2))
        top, bottom, log_ec50, hill = (random.uniform(*ends, rows // 20)[curve] for ends in ranges)
        columns = {"group": [f"c{number:05}" for number in curve], "x1": dose}
        y = top + (bottom - top) / (1 + (dose / 10**log_ec50) ** hill) + random.normal(0, 3, rows)
    elif kind == "text":
        columns["note"] = one_of("ok", "checked twice", "see the log")
    elif kind == "log":
        columns["status"] = random.choice([200, 200, 200, 404, 500], rows)
        for j in range(29 - len(columns)):
            agents = ("Mozilla/5.0 (X11, Linux)", 'said "no, thanks"', "curl/8.4")
            columns[f"field{j}"] = (labels(10_000), random.integers(10**6, size=rows), one_of(*agents))[j % 3]
    elif kind == "missing":
        gaps = {name: random.integers(rows, size=rows // 100) for name in columns}
        columns = {name: pl.Series(values).scatter(gaps[name], None) for name, values in columns.items()}
    elif kind == "currency":
        for name in ("x1", "x2"):
            columns[name] = [f"${value:,.2f}" for value in (100 * np.abs(columns[name])).tolist()]
    elif kind in ("dates", "iso-dates"):
        moments = pl.Series(random.integers(1.5e9, 1.8e9, rows) * 1000).cast(pl.Datetime("ms"))
        columns["x1"] = moments.dt.strftime("%d/%m/%Y %H:%M" if kind == "dates" else "%Y-%m-%dT%H:%M:%S")
    return pl.DataFrame(columns | {"y": y})


def write_table(path, rows, features, kind):
    import polars as pl

    frame = columns_of(rows, features, kind)
    if kind == "parquet":
        frame.write_parquet(path)
    elif kind == "parts":
        path.mkdir()
        for number, part in enumerate(frame.iter_slices(rows // 50)):
            part.write_parquet(path / f"part-{number:02}.parquet")
    elif kind == "jsonl":
        frame.select(pl.all().round(6)).write_ndjson(path)
    elif kind == "xlsx":
        import openpyxl

        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in (frame.columns, *frame.select(pl.all().round(6)).iter_rows()):
            sheet.append(row)
        workbook.save(path)
    elif kind == "gzip":
        with gzip.open(path, "wb", compresslevel=6) as file:
            file.write(frame.write_csv(float_precision=6).encode())
    else:
        dialect = {"european": {"separator": ";", "decimal_comma": True}, "spaces": {"separator": " "}}.get(kind, {})
        frame.write_csv(path, float_precision=6, **dialect)


if __name__ == "__main__":
    write_table(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
