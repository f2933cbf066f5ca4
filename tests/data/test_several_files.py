"""Several files as one table."""

import gzip

from tests.support import close


def test_a_later_file_follows_an_earlier_ones_marks(cli):
    cli.write("x\ty\n", "empty.tsv"), cli.write("x\ty\n1.000,0\t1\n2.000,0\t2\n", "a.tsv")
    assert cli.estimates("empty.tsv a.tsv", "x\ty\n4.000\t4\n") == close([0, 0.001])


def test_several_files_are_matched_by_name(cli):
    cli.write("x,y\n0,1\n1,3\n", "a.csv"), cli.write(gzip.compress(b"Y;note;X\n3,0;a;3\n5;b;4\n"), "b.gz")
    assert cli.estimates("a.csv b.gz") == close([1.4, 0.8])
    assert 'data.csv has no column "x"' in cli.error("fit a.csv", "z,y\n1,2\n")
    assert 'data.csv, line 3, column "y"' in cli.error("fit a.csv", "x,y\n1,2\n2,?!\n")
    assert "nowhere.csv" in cli.error("fit a.csv nowhere.csv")
