import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kinrl import InputError, arrays, read_log
from kinrl.logs import paging
from kinrl.logs.sources import delimited


def with_header(table, change):
    return table.rename(change).write_csv()


def as_r_table(table):
    header, *rows = table.write_csv(separator=" ", quote_style="non_numeric", null_value="NA").splitlines()
    return "\n".join([header, *(f'"{number}" {row}' for number, row in enumerate(rows, 1))])


def with_truths(table, true, false):
    spelled = [pl.col(name).replace_strict({True: true, False: false}) for name in ("available", "done")]
    return table.with_columns(spelled).write_csv()


SPELLINGS = {
    "plain": lambda table: table.write_csv(),
    "semicolons": lambda table: table.write_csv(separator=";"),
    "semicolons and decimal commas": lambda table: table.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda table: table.write_csv(decimal_comma=True),
    "tabs": lambda table: table.write_csv(separator="\t"),
    "bars": lambda table: table.write_csv(separator="|"),
    "byte-order mark": lambda table: table.write_csv(include_bom=True, quote_style="always"),
    "Windows line ends": lambda table: table.write_csv(line_terminator="\r\n"),
    "old Mac line ends": lambda table: table.write_csv(line_terminator="\r"),
    "title": lambda table: 'Reward, by "task\nExported today,,,,,,,,,\n\n' + table.write_csv(),
    "separator line": lambda table: "sep=;\n" + table.write_csv(separator=";"),
    "empty rows": lambda table: table.write_csv().replace("\n", "\n\n,,,,,,,,,\n  \n"),
    "spaces": lambda table: table.write_csv().replace(",", " , "),
    "separator at the end": lambda table: table.write_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "headers": lambda table: with_header(table, lambda name: f" {name.upper()} "),
    "NA": lambda table: table.write_csv(null_value="NA"),
    "R row numbers": lambda table: table.with_row_index("", 1).write_csv(quote_style="non_numeric"),
    "R write.table": as_r_table,
    "TRUE": lambda table: with_truths(table, "TRUE", "FALSE"),
    "Yes": lambda table: with_truths(table, "Yes", "No"),
    "1.0": lambda table: with_truths(table, "1.0", "0.0"),
    "percent": lambda table: table.write_csv().replace(",0.6,", ",60%,").replace(",0.4,", ",40 %,"),
    "shuffled": lambda table: table.sample(fraction=1, shuffle=True, seed=1).write_csv(),
    "mixed Unicode forms": lambda table: table.write_csv().replace("at work", "at\u00a0work", 3),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_csv_gives_the_same_log(spelling, table, log, read, saved, assert_same):
    assert_same(read(saved(SPELLINGS[spelling](table))), log)


WRITERS = {
    "log.csv.gz": lambda table, path: path.write_bytes(gzip.compress(table.write_csv().encode())),
    "log.jsonl": pl.DataFrame.write_ndjson,
    "log.jsonl.gz": lambda table, path: path.write_bytes(gzip.compress(table.write_ndjson().encode())),
    "log[1].parquet": lambda table, path: table.to_pandas().to_parquet(path),
    "LOG.XLSX": pl.DataFrame.write_excel,
    "lower.xlsx": lambda table, path: table.write_excel(path, position="C4"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_log(name, table, log, read, tmp_path, assert_same):
    WRITERS[name](table, tmp_path / name)
    assert_same(read(tmp_path / name), log)


def test_frames_give_the_same_log(table, log, read, assert_same):
    frame = table.to_pandas()
    assert_same(read(frame), log)
    assert_same(read(frame.convert_dtypes().set_index(["task", "episode"])), log)
    assert_same(read(frame.astype({"task": "category", "observation": object, "reward": object})), log)
    assert_same(read(table.lazy().cast({"action": pl.Categorical, "step": pl.Float32})), log)


def test_a_pandas_column_may_mix_types():
    frame = pd.DataFrame({"observation": [1, "a", None, 2.0], "action": "go", "reward": 1, "junk": [[]] * 4})
    assert read_log(frame).codebook.columns[0].labels == ("1", "2", "a", None)


def test_a_workbook_with_a_title_and_text_among_numbers(tmp_path):
    import xlsxwriter

    rows = [["My trial"], [], ["action", "reward"], ["None", 0.123456789012], [], ["b", "NA"], ["b", 2]]
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Nothing here")
        for name, last in (("Good", ["b", 3]), ("Bad", ["b", "lots"])):
            sheet = book.add_worksheet(name)
            for number, cells in enumerate([*rows, last]):
                sheet.write_row(number, 0, cells)
    log = read_log(tmp_path / "log.xlsx", sheet="Good")
    assert log.codebook.actions == ("b", "None")
    assert log.to_frame()["reward"].to_list() == [0.123456789012, None, 2, 3]
    with pytest.raises(InputError, match=r"row 4 \(row 8 of the sheet\), column 'reward': 'lots'"):
        read_log(tmp_path / "log.xlsx", sheet="Bad")
    with pytest.raises(InputError, match="--sheet"):
        read_log(tmp_path / "log.xlsx")


def test_many_parquet_files(table, log, read, tmp_path, assert_same):
    first, second = tmp_path / "a.parquet", tmp_path / "b.parquet"
    table[50:].write_parquet(first)
    table[:50].select(reversed(table.columns)).cast({"step": pl.Int8}).write_parquet(second)
    for source in (tmp_path, str(tmp_path / "*.parquet"), [first, second]):
        assert_same(read(source), log)
    table[:50].with_columns(propensity=2.0).write_parquet(second)
    with pytest.raises(InputError, match=r"b\.parquet, row \d+, column 'propensity'"):
        read(tmp_path)
    table[:50].drop("done").write_parquet(second)
    with pytest.raises(InputError, match="differ in the columns 'done'"):
        read(tmp_path)


def test_folders_named_for_a_column_supply_it(table, log, read, tmp_path, assert_same):
    table.to_pandas().to_parquet(tmp_path, partition_cols=["task"])
    assert_same(read(tmp_path), log)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_log_built_on_disk_in_batches_is_the_same(name, shuffle, table, read, tmp_path, monkeypatch, assert_same):
    rewards = pl.when(pl.int_range(pl.len()) % 9 > 0).then("reward")
    holed = table.with_columns(reward=rewards, site=pl.col("task"))
    roles = {"moderator": "step", "task_feature": "site"}
    expected = read(holed, **roles)
    holed = holed.sample(fraction=1, shuffle=True, seed=2) if shuffle else holed
    (holed.write_csv if name == "log.csv" else holed.write_parquet)(tmp_path / name)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 7)
    monkeypatch.setattr(paging, "PAGED_ROWS", 0)
    monkeypatch.setattr(delimited, "IN_MEMORY_BYTES", 0)
    paged = read(tmp_path / name, **roles)
    assert not paged.episodes.rewards.flags.owndata
    assert_same(paged, expected)


def test_other_encodings_need_the_flag(table, log, read, tmp_path, assert_same):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        (tmp_path / "log.csv").write_text(table.write_csv(), encoding=encoding)
        with pytest.raises(InputError, match=r"is not UTF-8 text.*--encoding"):
            read(tmp_path / "log.csv")
        assert_same(read(tmp_path / "log.csv", encoding=encoding), log)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S%.3fZ",
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%y %-I:%M %p",
        "%d.%m.%Y %R",
        "%b %d, %Y %R",
        "%d-%b-%y %R",
        None,
    ],
)
def test_dates_as_steps(form, table, log, read, assert_same):
    stamps = pl.datetime(2023, 12, 30) + pl.duration(hours=pl.col("step") * 23)
    dated = table.reverse().with_columns(step=stamps if form is None else stamps.dt.to_string(form))
    assert_same(replace(read(dated), dates=None), log, ignoring=["record_0"])
    assert set(read(dated).dates) == {19721}


def test_time_zones_count(saved):
    log = read_log(saved("step,action,reward 2024-03-01T09:00Z,b,2 2024-03-01T10:00+02:00,a,1"))
    assert log.episodes.rewards.tolist() == [1, 2]
    np.testing.assert_allclose(log.times, [0, 1 / 24])


def test_a_date_that_reads_two_ways_is_not_guessed(saved):
    path = saved("step,action,reward 01/02/2024,a,1 02/01/2024,b,2")
    with pytest.raises(InputError, match=r"row 1 .*'01/02/2024' could have.*--date-format %d/%m/%Y"):
        read_log(path)
    assert read_log(path, date_format="%d/%m/%Y").episodes.rewards.tolist() == [2, 1]
    assert read_log(path, date_format="%m/%d/%Y").episodes.rewards.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [("action;reward a;1.234 b;5", 1.234, 1234), ('action,reward a,"1,234" b,5', 1234, 1.234)],
)
def test_a_number_that_reads_two_ways_is_not_guessed(text, with_point, with_comma, saved):
    with pytest.raises(InputError, match=r"row 1 .*could be.*--decimal"):
        read_log(saved(text))
    assert read_log(saved(text), decimal=".").episodes.rewards[0] == with_point
    assert read_log(saved(text), decimal=",").episodes.rewards[0] == with_comma


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("action,reward a,1.234 b,5", 1.234),
        ("action;reward;x a;1.234;0,5 b;5;1", 1234),
        ("action;reward a;1.234 b;0.5", 1.234),
        ("action;reward a;-1.234,5 b;5", -1234.5),
        ('action,reward a,"1,234" b,0.5', 1234),
        ("action,reward a,TRUE b,FALSE", 1),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(text, reward, saved):
    assert read_log(saved(text)).episodes.rewards[0] == reward


def test_pairs_are_not_decimals(saved):
    log = read_log(saved('observation,action,reward "1,1",a,1 "1,10",b,2 "2,3",a,0'))
    assert log.codebook.columns[0].edges is None
    assert len(log.codebook.columns[0].labels) == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.rds", "x", "cannot be read as R data"),
        ("log.dta", "x", "cannot be read"),
        ("log.csv", "\n", "is empty"),
        ("log.csv", "action,reward", "has no rows"),
        ("log.csv", "action,reward a,1 b,1,5", "line 3: 3 cells, but the header has 2"),
        ("log.csv", "action,reward a,1 b,1,5,6,7", "line 3: 5 cells, but the header has 2"),
        ("log.csv", 'action,reward a,1 "b,1 c,2', "line 3: a double quote"),
        ("log.csv", "action,reward,reward a,1,2", "2 columns that could be 'reward'"),
        ("log.csv.gz", "action,reward a,1", "not a whole gzip file"),
        ("log.parquet", "action,reward a,1", "not a whole Parquet file"),
        ("log.xlsx", "action,reward a,1", "cannot be read as a workbook"),
        ("log.jsonl", '{"action":"a","reward":1} {"action":"a","rew', "line 2: not a JSON object"),
        ("log.jsonl", '{"action":["a"],"reward":1}', "column 'action': it holds List values"),
    ],
)
def test_a_broken_file_gets_its_cause(name, text, message, saved):
    with pytest.raises(InputError, match=message):
        read_log(saved(text, name))
