import numpy as np
import pytest

from gpusolve.io.text.named import parse_named_table


def read(text, wanted=("time", "signal")):
    names, table = parse_named_table(text, wanted)
    return [table.numbers(names.index(name)).tolist() for name in wanted]


@pytest.mark.parametrize(
    "text",
    [
        "time,signal\n0,1.5\n2,-3.25",
        "signal;time;\n1,5;0;\n;;\n-3,25;2;\n",
        "time;signal\n0;1.500\n2;-3.250\n",
        "time;signal;\n0;1,5\n2;-3,25\n",
        '"time","signal"\n"0","1,5"\n"2","-3,25"\n',
        ",time,signal\n0,0,1.5\n1,2,-3.25\n",
        "#,time,signal\n1,0,1.5\n2,2,-3.25\n",
        "time,signal,\n0,1.5,\n2,-3.25,a remark\n",
        "note,time,signal\nrun 1 2 3 4 x,0,1.5\nrun 5 6 7 8 x,2,-3.25\n",
        "time   signal\n0 1.5\n2\t-3.25\n",
        "time\t\tsignal\n0\t1.5\n2\t-3.25\n",
        "# time signal\n0,1.5\n# time passes\n2,-3.25\n",
        "# signal time\ntime signal\n# signal time\n0 1.5\n2 -3.25\n",
        "signal against time\ntime signal run\n0 1.5 1\n2 -3.25 1\n",
        "sep=,\ngain,2\ntime,12:30\n\ntime,signal\ns,1/s\n---,---\n0,1.5\n2,-3.25\n",
        '"time\n",signal,note\n0,1.5,"first\n7,8,""9"""\n2,\N{MINUS SIGN}3.25,\n',
        "time,signal,x,x\n0,1.5,a,\n2,-3.25,,7\n",
    ],
)
def test_spellings_of_the_same_columns(text):
    assert read(text) == [[0, 2], [1.5, -3.25]]


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("time (s)\t% yield", ("time (s)", "% yield")),
        ("% yield\ttime  (s) ", ("% yield", "time (s)")),
        ("time (s) I [mA]", ("time (s)", "I [mA]")),
        ("dure\N{COMBINING ACUTE ACCENT}e\t\N{MICRO SIGN}", ("durée", "\N{GREEK SMALL LETTER MU}")),
        ("450\t500", ("450", "500")),
        ("", ("column_1", "column_2")),
    ],
)
def test_names_as_people_write_them(header, wanted):
    assert read(f"{header}\n0\t1.5\n2\t3\n", wanted) == [[0, 2], [1.5, 3]]


def test_empty_cells_keep_their_rows():
    found = read("time,note,signal\n,ok,1\n2,,\n3,,n/a\n4,,5\n")
    np.testing.assert_array_equal(found, [[np.nan, 2, 3, 4], [1, np.nan, np.nan, 5]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Zeit,Wert\n1,2\n",
            "no header names any of the columns 'time', 'signal'; line 1 is 'Zeit,Wert'",
        ),
        ("time,signal\n", "line 1: there are no rows"),
        ("time,signal\n1 s,2 V\n3,4\n", "line 2: '1 s' in column 1"),
        ("time,signal\n1,2\ntime,signal\n3,4\n", "line 3: 'time' in column 1"),
        ("time,signal\n1,2\n3\n4,5\n", "line 3: '3' has 1 values"),
        ('run,time,signal\n"a\nb",1,2\nc,3,4\nTotal,4,6\n', "line 5: the row 'Total' seems to sum up"),
        ("time;signal\n0;950\n1;1.031\n", "line 3: the point in '1.031' could be"),
        ("time,signal\n1,5,2,5\n", "line 2: there are 4 values"),
    ],
)
def test_damage_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)
