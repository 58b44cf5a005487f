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
from tests.store.nights import RATE, files_limited_to, noise, start_session


def test_a_run_that_cannot_be_begun_leaves_no_folder_and_begins_later(tmp_path):
    session = start_session(tmp_path)
    session.apply(OwnerDeclared(Owner.AI))
    with files_limited_to(1000), pytest.raises(StorageError):
        session.run.journal.commit()
    assert not list(tmp_path.iterdir())
    session.feed(noise(RATE))
    assert session.run.end(None).ownership[-1].owner == "ai"


def test_nothing_is_called_durable_while_the_runs_folder_is_gone(tmp_path):
    session = start_session(tmp_path)
    journal, folder = session.run.journal, session.run.folder
    journal.commit()
    durable = journal.durable_facts
    folder.rename(tmp_path / "elsewhere")
    session.apply(OwnerDeclared(Owner.AI))
    with pytest.raises(StorageError, match="moved or deleted"):
        journal.commit()
    assert journal.durable_facts == durable
    (tmp_path / "elsewhere").rename(folder)
    journal.commit()
    assert journal.durable_facts > durable


def test_only_the_draft_of_a_dead_process_is_swept_away(tmp_path):
    dead, alive, whole = sessions = [start_session(tmp_path) for _ in range(3)]
    for session in sessions:
        session.run.journal.commit()
    for session in (dead, whole):
        session.run.journal.close()
    for session in (dead, alive):
        session.run.folder.rename(draft_of(session.run.folder))
    (tmp_path / ".mine").mkdir()
    assert list_runs(tmp_path) == [whole.run.folder]
    sweep_drafts(tmp_path)
    kept = {draft_of(alive.run.folder), whole.run.folder, tmp_path / ".mine"}
    assert set(tmp_path.iterdir()) == kept


def test_the_latest_run_is_the_latest_when_local_time_has_gone_back(tmp_path, monkeypatch):
    runs = []
    for zone in ("SUMMER-2", "WINTER-1"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            runs.append(start_session(tmp_path).run)
        time.tzset()
        runs[-1].close(None)
    assert runs[1].id < runs[0].id
    assert find_run("latest", tmp_path) == runs[1].folder


def test_a_killed_run_replays_its_last_takeover_though_the_recording_ends_sooner(tmp_path):
    session = start_session(tmp_path)
    session.apply(OwnerDeclared(Owner.AI))
    session.feed(noise(5 * RATE))
    session.run.journal.commit()
    session.audio_writer.write()
    session.feed(noise(RATE))
    session.apply(OwnerDeclared(Owner.HUMAN, t=6))
    session.run.journal.commit()
    session.run.journal.close()
    replayed = replay_run(session.run.folder)
    assert [takeover.start_s for takeover in replayed.takeovers] == [6]
    assert replayed.alerts == []
    assert replayed.metrics["silence"].missing["gap_s"] == 1


def test_a_run_killed_after_its_first_commit_reports_and_replays(tmp_path):
    run = start_session(tmp_path).run
    run.journal.commit()
    run.journal.close()
    assert stored(run.folder).run.status == "killed"
    assert replay_run(run.folder).metrics["silence"].value is None


def test_a_run_can_be_read_at_any_moment_while_it_commits(tmp_path):
    session, block = start_session(tmp_path), noise(RATE // 10)
    session.run.journal.commit()

    def play():
        for _ in range(200):
            session.feed(block)
            for owner in (Owner.AI, Owner.HUMAN):
                session.apply(OwnerDeclared(owner, t=session.engine.now))
            session.run.journal.commit()
        session.run.close(None)

    writer = threading.Thread(target=play)
    writer.start()
    while (result := stored(session.run.folder)).run.status == "running":
        assert len(result.takeovers) == round(result.run.duration_s * 10)
        assert writer.is_alive() or stored(session.run.folder).run.status == "finished"
    writer.join()
    assert (result.run.status, len(result.takeovers)) == ("finished", 200)


def test_a_flood_while_the_disk_is_away_loses_inputs_but_no_takeover(tmp_path, monkeypatch):
    monkeypatch.setitem(backlog.MAX_BYTES, "inputs", 10_000)
    session = start_session(tmp_path)
    for step in range(1000):
        session.apply(Heartbeat(t=step / 1000))
    for owner in (Owner.AI, Owner.HUMAN):
        session.apply(OwnerDeclared(owner, t=1))
    result = session.run.end(None)
    assert len(result.takeovers) == 1
    assert result.run.lost_entries > 900
    with pytest.raises(InputError, match="cannot be replayed"):
        replay_run(session.run.folder)


def test_a_garbled_deck_does_not_hide_a_minute_of_silence_under_the_ai(tmp_path):
    session = start_session(tmp_path, decks=1)
    session.apply(OwnerDeclared(Owner.AI))
    block = 0 * noise(65 * RATE, channels=4)
    block[:, 2:] = float("nan")
    session.feed(block)
    active = {alert.kind for alert in session.engine.snapshot().alerts}
    assert active == {AlertKind.SILENCE, AlertKind.AUDIO_LOST, AlertKind.AI_LOST}
