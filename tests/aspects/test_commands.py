import polars as pl
import pytest


def test_fit_score_and_plot(cli, tmp_path):
    train, test, saved = tmp_path / "train.csv", tmp_path / "test.csv", tmp_path / "sonar.kinrl"
    for seed, path in enumerate((train, test)):
        assert cli("aspects", "generate", "-o", path, "--seed", seed).status == 0
        pl.read_csv(path).filter(~pl.col("label").str.ends_with("-2")).write_csv(path)
    assert cli("aspects", "fit", train, "-o", saved, "--json").json == {
        "views": 216,
        "features": 32,
        "classes": ["clutter", "cylinder-1", "irregular-1"],
    }
    result = cli("aspects", "score", saved, test, "--looks", 4, "--json").json
    assert result["accuracy"] > 0.95
    assert len(result["by_looks"]) == 4

    frame = pl.read_csv(test).with_columns(note=pl.lit("calm"))
    frame.select(reversed(frame.columns)).rename(str.upper).write_csv(test, separator=";", decimal_comma=True)
    assert cli("aspects", "score", saved, test, "--looks", 4, "--json").json == result

    assert cli("aspects", "plot", saved, test, "-o", tmp_path / "looks.svg").status == 0
    assert "deciding when to stop" in (tmp_path / "looks.svg").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("mine,target,0,,,", "object 'mine' has no views"),
        ("mine,target,0,1,NaN,3", "column 'b': it is empty, NaN or infinite"),
        ("mine,target,0,1", "stops after 1 of 3 numbers"),
        ("mine,target,north,1,2,3", "'north' is not a number"),
        ("mine,,0,1,2,3", "column 'label': it is empty"),
    ],
)
def test_bad_tables(cli, tmp_path, row, message):
    (tmp_path / "views.csv").write_text(f"object,label,angle,a,b,c\nrock,clutter,0,1,2,3\n{row}\n")
    outcome = cli("aspects", "fit", tmp_path / "views.csv", "-o", tmp_path / "saved")
    assert outcome.status == 2
    assert "row 2" in outcome.err
    assert message in outcome.err
    assert not (tmp_path / "saved").exists()
