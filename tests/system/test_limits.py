"""Input past a stated limit is refused under a cap on memory, and tables survive any text."""

import resource
import struct
import subprocess
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import cli_json, protocol_file
from labctl.errors import InputError
from labctl.io.tables import format_table, read_table
from labctl.runner.experiment import Experiment
from labctl.runner.preflight import memory_checks
from labctl.streams.header import Header
from labctl.streams.layouts import EegLayout
from processes import LABCTL
from under_current import stimulating

KINEMATICS = "kinematics {} --columns 1,2,3,4 --unit m"


def hollow(path, head=b""):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(8 * 10**9)


def unpacking(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("sheet.xml", "w") as part:
        for _ in range(51):
            part.write(bytes(10**7))


def stream(count, rate):
    xml = Header.create("s", "EEG", rate=1.0, channels=[{}]).xml
    xml = xml.replace("count>1<", f"count>{count}<").replace("srate>1.0<", f"srate>{rate}<").encode()
    return lambda path: path.write_bytes(b"XDF:" + struct.pack("<BIHI", 4, 6 + len(xml), 2, 1) + xml)


@pytest.mark.parametrize(
    ("name", "make", "command", "message"),
    [
        ("p.yaml", hollow, "check {}", "too large to be a protocol"),
        ("p.yaml", lambda path: path.write_text("a:\n" + "- " * 100_000), "check {}", "nested"),
        ("p.yaml", lambda path: path.write_text("name: x\nsteps:\n" + "- rest: 5 s\n" * 1001), "check {}", "1000"),
        ("p.yaml", lambda path: path.write_text("name: x\nsteps: [break: 1e99 h]"), "check {}", "at most 24 h"),
        ("m.json", hollow, "predict x.edf --model {}", "too large to be a Model"),
        ("t.csv", hollow, KINEMATICS, "too large to be a table"),
        ("t.csv", lambda path: path.write_text("1," * 10**6), KINEMATICS, "5,000 columns"),
        ("t.csv", lambda path: path.write_text("1," * 4000 + "\n1,2" * 10**6), KINEMATICS, "60,000,000 cells"),
        ("t.xlsx", unpacking, KINEMATICS, "unpacks to over 500 MB"),
        ("r.xdf", lambda path: hollow(path, b"XDF:" + struct.pack("<BQHI", 8, 7 * 10**9, 2, 1)), "inspect {}", "10 MB"),
        ("r.xdf", stream(10**9, 500), "inspect {}", "limits are 4096 channels"),
        ("r.xdf", stream(2, 1e12), "inspect {}", "limits are 4096 channels and 200 kHz"),
        ("journal.jsonl", hollow, "report {}", "header is damaged"),
    ],
)
def test_past_a_limit_the_refusal_needs_little_memory(tmp_path, name, make, command, message):
    make(tmp_path / name)
    arguments = [*LABCTL, *command.format(name).split()]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        assert message in process.communicate()[1]
    assert process.returncode == 2
    (tmp_path / name).unlink()


def test_a_rest_that_would_not_fit_in_memory_fails_preflight(tmp_path):
    eeg = EegLayout(labels=list(map(str, range(256))), columns=range(256), scales=[1] * 256, sfreq=10_000)
    (check,) = memory_checks(Experiment.load(protocol_file(tmp_path, "rest: 6 min", "rest: 7 min")), eeg)
    assert check.status == "fail" and "Step 2" in check.message and "6:31" in check.message


def test_a_workbook_is_read_as_filled_however_it_is_formatted_and_whichever_sheet_has_the_table(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x"], ["007", 1.5], ["008", None]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = book.active["XFD2"].number_format = "0.0"
    book.create_sheet("notes", 0).append(["The data are on the next sheet."])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert (table.names, table.text("id"), table.text("x")) == (["id", "x"], ["007", "008"], ["1.5", ""])
    book["notes"].append(["a", "b"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="tables on the sheets 'notes', 'Sheet'"):
        read_table(tmp_path / "t.xlsx")


@given(st.text('ab1.,;\t"- \n\r\0e', max_size=60))
def test_any_text_is_a_table_or_gets_a_message(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    try:
        table = read_table(path)
        columns = [table.numbers(str(number + 1)) for number in range(len(table.names))]
    except InputError:
        return
    assert {len(column) for column in columns} == {len(table.rows)}


@given(st.lists(st.tuples(st.text(min_size=1, max_size=8), st.floats(-1e9, 1e9)), min_size=1, max_size=5))
def test_written_text_stays_one_cell_and_never_a_formula(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.tsv"
    path.write_bytes(format_table(["n", "text", "x"], [{"n": 1, "text": text, "x": x} for text, x in rows]))
    table = read_table(path)
    assert table.numbers("x") == pytest.approx([x for _, x in rows])
    assert not any(cell.startswith(("=", "@")) for cell in table.text("text"))


@pytest.mark.long
def test_a_full_disk_ends_the_current_and_says_so(lab):
    running = stimulating(lab, 300)
    running.process.rlimit(resource.RLIMIT_FSIZE, ((running.session / "recording.xdf").stat().st_size + 100_000,) * 2)
    assert running.finish() == 1
    lab.wait_for_current(on=False)
    assert "Recording failed" in running.log.read_text()
    assert cli_json("inspect", running.session / "recording.xdf")["streams"][0]["samples"] > 3000
