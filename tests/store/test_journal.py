import threading
import time

import pytest

from monitor.model.alerts import AlertKind
from monitor.model.errors import InputError
from monitor.model.events import Heartbeat, Owner, OwnerDeclared
from monitor.runtime.rescore import replay_run
from monitor.store import journal as backlog
from monitor.store.folders import draft_of, find_run, list_runs, sweep_drafts
from monitor.store.journal import StorageError
from tests.faults.booth import stored
from tests.store.nights import RATE, end, files_limited_to, noise, start_run


def test_a_run_that_cannot_be_begun_leaves_no_folder_and_begins_later(tmp_path):
    loop = start_run(tmp_path)
    loop.apply(OwnerDeclared(Owner.AI))
    with files_limited_to(1000), pytest.raises(StorageError):
        loop.writer.journal.commit()
    assert not list(tmp_path.iterdir())
    loop.feed(noise(RATE))
    assert end(loop).ownership[-1].owner == "ai"


def test_nothing_is_called_durable_while_the_runs_folder_is_gone(tmp_path):
    loop = start_run(tmp_path)
    journal, folder = loop.writer.journal, loop.writer.folder
    journal.commit()
    durable = journal.durable_facts
    folder.rename(tmp_path / "elsewhere")
    loop.apply(OwnerDeclared(Owner.AI))
    with pytest.raises(StorageError, match="moved or deleted"):
        journal.commit()
    assert journal.durable_facts == durable
    (tmp_path / "elsewhere").rename(folder)
    journal.commit()
    assert journal.durable_facts > durable


def test_only_the_draft_of_a_dead_process_is_swept_away(tmp_path):
    dead, alive, whole = loops = [start_run(tmp_path) for _ in range(3)]
    for loop in loops:
        loop.writer.journal.commit()
    for loop in (dead, whole):
        loop.writer.journal.close()
    for loop in (dead, alive):
        loop.writer.folder.rename(draft_of(loop.writer.folder))
    (tmp_path / ".mine").mkdir()
    assert list_runs(tmp_path) == [whole.writer.folder]
    sweep_drafts(tmp_path)
    kept = {draft_of(alive.writer.folder), whole.writer.folder, tmp_path / ".mine"}
    assert set(tmp_path.iterdir()) == kept


def test_the_latest_run_is_the_latest_when_local_time_has_gone_back(tmp_path, monkeypatch):
    runs = []
    for zone in ("SUMMER-2", "WINTER-1"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            runs.append(start_run(tmp_path).writer)
        time.tzset()
        runs[-1].end()
    assert runs[1].id < runs[0].id
    assert find_run("latest", tmp_path) == runs[1].folder


def test_a_killed_run_replays_its_last_takeover_though_the_recording_ends_sooner(tmp_path):
    loop = start_run(tmp_path)
    loop.apply(OwnerDeclared(Owner.AI))
    loop.feed(noise(5 * RATE))
    loop.writer.journal.commit()
    loop.writer.audio.write()
    loop.feed(noise(RATE))
    loop.apply(OwnerDeclared(Owner.HUMAN, t=6))
    loop.writer.journal.commit()
    loop.writer.journal.close()
    replayed = replay_run(loop.writer.folder)
    assert [takeover.start_s for takeover in replayed.takeovers] == [6]
    assert replayed.alerts == []
    assert replayed.metrics["silence"].missing["gap_s"] == 1


def test_a_run_killed_after_its_first_commit_reports_and_replays(tmp_path):
    run = start_run(tmp_path).writer
    run.journal.commit()
    run.journal.close()
    assert stored(run.folder).run.status == "killed"
    assert replay_run(run.folder).metrics["silence"].value is None


def test_a_run_can_be_read_at_any_moment_while_it_commits(tmp_path):
    loop, block = start_run(tmp_path), noise(RATE // 10)
    loop.writer.journal.commit()

    def play():
        for _ in range(200):
            loop.feed(block)
            for owner in (Owner.AI, Owner.HUMAN):
                loop.apply(OwnerDeclared(owner, t=loop.engine.now))
            loop.writer.journal.commit()
        loop.writer.end()

    writer = threading.Thread(target=play)
    writer.start()
    while (result := stored(loop.writer.folder)).run.status == "running":
        assert len(result.takeovers) == round(result.run.duration_s * 10)
        assert writer.is_alive() or stored(loop.writer.folder).run.status == "finished"
    writer.join()
    assert (result.run.status, len(result.takeovers)) == ("finished", 200)


def test_a_flood_while_the_disk_is_away_loses_inputs_but_no_takeover(tmp_path, monkeypatch):
    monkeypatch.setitem(backlog.MAX_BYTES, "inputs", 10_000)
    loop = start_run(tmp_path)
    for step in range(1000):
        loop.apply(Heartbeat(t=step / 1000))
    for owner in (Owner.AI, Owner.HUMAN):
        loop.apply(OwnerDeclared(owner, t=1))
    result = end(loop)
    assert len(result.takeovers) == 1
    assert result.run.lost_entries > 900
    with pytest.raises(InputError, match="cannot be replayed"):
        replay_run(loop.writer.folder)


def test_a_garbled_deck_does_not_hide_a_minute_of_silence_under_the_ai(tmp_path):
    loop = start_run(tmp_path, decks=1)
    loop.apply(OwnerDeclared(Owner.AI))
    block = 0 * noise(65 * RATE, channels=4)
    block[:, 2:] = float("nan")
    loop.feed(block)
    active = {alert.kind for alert in loop.engine.snapshot().alerts}
    assert active == {AlertKind.SILENCE, AlertKind.AUDIO_LOST, AlertKind.AI_LOST}
