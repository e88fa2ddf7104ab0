"""Users' files are read as they were meant, or refused."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rsbjax.data import table
from rsbjax.data.read import read_covariance, read_eigenvalues, read_patterns

RANDOM = np.random.default_rng(0).normal(size=(150, 12))
SMALL = [[0.5, -1.25, 3.0], [2.5, 0.75, -2.0]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        if isinstance(content, np.ndarray):
            np.save(tmp_path / "data.npy", content)
            return tmp_path / "data.npy"
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def names(count, stem):
    return [f"{stem} {i}" for i in range(count)]


@pytest.mark.parametrize("form", [{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, {"quoting": 1}])
@pytest.mark.parametrize(
    ("read", "values"),
    [
        (read_patterns, RANDOM),
        (read_patterns, np.sign(RANDOM[:, :4]).astype(int)),
        (read_covariance, RANDOM.T @ RANDOM),
        (read_eigenvalues, RANDOM[:, 0] ** 2),
        (read_eigenvalues, RANDOM[:1] ** 2),
    ],
)
def test_whatever_pandas_writes(saved, read, values, form):
    plain = pd.DataFrame(values)
    named = plain.set_axis(names(plain.shape[1], "input"), axis=1)
    texts = [
        plain.to_csv(header=False, index=False, **form),
        plain.to_csv(**form),
        plain.rename_axis("id").to_csv(**form),
        named.to_csv(**form),
        named.to_csv(index=False, **form),
        named.set_axis(names(len(plain), "input")).to_csv(**form),
        named.set_axis(7 * plain.index[::-1]).to_csv(**form),
    ]
    if values.ndim == 2:
        texts.append(plain.to_csv(index=False, **form))
    expected = values.ravel() if read is read_eigenvalues else values
    for text in texts:
        assert np.array_equal(read(saved(text)), expected), text[:200]


@pytest.mark.parametrize(
    "text",
    [
        '"","V1","V2","V3"\n"1",0.5,-1.25,3\n"2",2.5,0.75,-2\n',
        '"V1" "V2" "V3"\n"1" 0.5 -1.25 3\n"2" 2.5 0.75 -2\n',
        "\ufeff0.5,-1.25,3\r\n\r\n,,\r\n2.5,0.75,-2\r\n",
        "0.5,-1.25,3\r2.5,0.75,-2",
        "Run 3; 2024;;\n;;\na;b;c;\n0,5;−1,25;3;\n2,5;0,75;-2;\n",
        "2024 survey\n0.5, -1.25, 3,\n2.5, 0.75, -2,\n",
        "# a b c\n  5.0e-01 -1.25e+00\t3.0e+00\n  2.5e+00  7.5e-01 -2.0e+00\n",
        '"a, left",b,c\n"0,5","-1,25",3\n"2,5","0,75",-2\n',
        "cat\t0.5\t-1.25\t3\ndog 2\t2.5\t0.75\t-2\n",
        "0,1,2\n0.5,-1.25,3\n2.5,0.75,-2\n",
    ],
)
def test_as_people_save_them(saved, text):
    assert read_patterns(saved(text, "DATA.CSV")).tolist() == SMALL


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (read_patterns, "1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        (read_patterns, "0.0,1.0,2.0\n0.5,0.5,0.5\n", [[0, 1, 2], [0.5, 0.5, 0.5]]),
        (read_patterns, "x,y\n0,1\n1,0\n1,1\n", [[0, 1], [1, 0], [1, 1]]),
        (read_covariance, "1,2\n2,5\n", [[1, 2], [2, 5]]),
        (read_covariance, "0,2,1\n1,1,3\n", [[2, 1], [1, 3]]),
        (read_covariance, ",400,410\n400,2,1\n410,1,3\n", [[2, 1], [1, 3]]),
        (read_eigenvalues, "1\n2\n3\n", [1, 2, 3]),
        (read_eigenvalues, "0,1,2", [0, 1, 2]),
        (read_eigenvalues, "Wert\n2,5\n1,25\n", [2.5, 1.25]),
        (read_eigenvalues, "2,5\n1\n", [2.5, 1]),
        (read_eigenvalues, "0,5;\n1,25;\n", [0.5, 1.25]),
        (read_eigenvalues, 'Spectrum\n""\nvalue\n0.0\n1.5,\n', [0, 1.5]),
        (read_eigenvalues, '"x"\n"1" 2.5\n"2" 0.5\n', [2.5, 0.5]),
    ],
)
def test_data_that_resemble_labels(saved, read, text, expected):
    assert read(saved(text)).tolist() == expected


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_patterns, "NA,NA\n3,4\n5,6\n", "row 1, column 1 is 'NA'"),
        (read_patterns, "a,b\n\n3,4\n5,nan\n", "row 4, column 2 is 'nan'"),
        (read_patterns, "7,1\n#N/A,4\n5,6\n", "row 2, column 1 is '#N/A'"),
        (read_patterns, ",7,8\n3,4,5\n6,7,8\n", "row 1, column 1 is empty"),
        (read_patterns, "3\t4\t5\n6\t\t8\n", "row 2, column 2 is empty"),
        (read_patterns, "3,4,5\n6,7,8\n9,1", "row 3, column 3 is empty"),
        (read_patterns, "3,4\n6,7,8\n9,1\n", "row 2 has 3 cells"),
        (read_patterns, "x,7,8\n3,4,5\n6,7,8\n", "row 1, column 1 is 'x'"),
        (read_patterns, "TRUE,7\nFALSE,4\n", "'TRUE'"),
        (read_patterns, "1_2,7\n1_3,4\n", "'1_2'"),
        (read_patterns, "3,1e999\n6,7\n", "'1e999'"),
        (read_patterns, '3,4\n5,"6\n', "row 2 cannot be split"),
        (read_patterns, "a,b\n1,5,2,5\n3,5,4,5\n", "2 names for 4 columns"),
        (read_patterns, "1,5;2.5\n3;4\n", "one decimal mark"),
        (read_patterns, "1.234;5\n12.000;4\n", "decimals or thousands"),
        (read_patterns, '"1,234",5\n7,4\n', "decimals or thousands"),
        (read_patterns, "a,b,Label\n0.5,0.5,1\n", "'Label' may not be an input"),
        (read_patterns, ",Unnamed: 0,a\n0,0,1.5\n1,1,2.5\n", "'Unnamed: 0' may not be"),
        (read_patterns, "id,a\n0.5,1\n0.7,2\n", "'id' may not be"),
        (read_patterns, "a,1,2\nb,3,4\nTotal,4,6\n", "summary"),
        (read_patterns, "0,1,2\n4,0,7\n3,3,1\n", "a header or data"),
        (read_patterns, "0,0.5\n1,0.7\n2,0.1\n", "an index or data"),
        (read_patterns, "a,b\n", "no numbers"),
        (read_patterns, "", "no numbers"),
        (read_patterns, "3,4".encode("utf-16"), "not UTF-8"),
        (read_patterns, np.ones(3), "rows of a matrix"),
        (read_patterns, np.ones((0, 3)), "no numbers"),
        (read_patterns, np.ones((2, 2), complex), "not real"),
        (read_patterns, np.array([[1, None]]), "Python objects"),
        (read_patterns, np.asfortranarray([[1, 2, np.inf], [3, 4, 5]]), "entry [0, 2] is inf"),
        (read_patterns, np.ones((1, 10_001), bool), "beyond the limits"),
        (read_covariance, "3,4,5\n6,7,8\n", "square"),
        (read_covariance, ",a,b\nb,1,3\na,2,1\n", "different orders"),
        (read_eigenvalues, "0\n1.5\n2.5\n", "a header or data"),
        (read_eigenvalues, "value\n0,5\n1,25\n2,5\n3,1\n4,7\n", "one number or two"),
        (read_eigenvalues, "1,0.5\n2,0.5\n", "an index or data"),
        (read_eigenvalues, "value\nabout 2.5\n1.5\n0.5\n", "a title or a value"),
        (read_eigenvalues, 'value\n""\n1.5\n', "row 2, column 1"),
        (read_eigenvalues, np.eye(2), "one row or column"),
    ],
)
def test_refusals(saved, read, content, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(saved(content))


def test_doubts_are_settled_by_keywords(saved):
    values = np.array([[0, 1, 2], [1, 0, 7], [2, 3, 1], [3, 5, 5]])
    path = saved(pd.DataFrame(values).to_csv(header=False, index=False))
    for header in False, True:
        for index in False, True:
            found = read_patterns(path, header=header, index=index)
            assert np.array_equal(found, values[int(header) :, int(index) :])


def test_npy(saved):
    whole = saved(np.array(SMALL, ">f4")).read_bytes()
    found = read_patterns(saved(whole, "DATA.NPY"))
    assert (type(found), found.dtype, found.tolist()) == (np.ndarray, np.float64, SMALL)
    for damaged in whole[:-1], whole[:20], b"", b"1,2\n3,4\n":
        with pytest.raises(ValueError, match="truncated"):
            read_patterns(saved(damaged, "damaged.npy"))


def test_large_patterns_stay_on_disk(tmp_path):
    path = tmp_path / "large.npy"
    stored = np.lib.format.open_memmap(path, "w+", np.float32, (20_000, 1000))
    tracemalloc.start()
    found = read_patterns(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(found, np.memmap) and found.dtype == np.float32 and peak < found.nbytes / 5
    stored[19_998, 7] = np.nan
    stored.flush()
    with pytest.raises(ValueError, match=r"entry \[19998, 7\] is nan"):
        read_patterns(path)


def test_limits_of_text(saved, monkeypatch):
    with pytest.raises(ValueError, match="row 1 is beyond the limits"):
        read_patterns(saved("7," * 3_000_000))
    monkeypatch.setattr(table, "MOST_VALUES", 5)
    with pytest.raises(ValueError, match="row 3 is beyond the limits"):
        read_patterns(saved("7,8\n" * 3))


def test_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, found = (Path(__file__).parent.parent / "docs/data.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), found)
    assert found["patterns"].tolist() == SMALL
