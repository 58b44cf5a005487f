"""The conversation of `setwatch learn`."""

from contextlib import closing
from enum import Enum

from monitor.model.errors import RunError
from monitor.model.events import Midi
from monitor.model.ownership import ControlMap, ControlSpec, Kind
from monitor.setup.dialogue import say, typed_line
from monitor.setup.learn import Chatter, Prompt, allow_for, identify, measure_chatter, prompts
from monitor.setup.probes import PortProbe

LOOK_S = 0.1
BURST_S = 4.0
REST_S = 0.5
KEYS = "Enter: skip this one. b, Enter: go back. d, Enter: done, and save."

Controls = dict[str, ControlSpec]


class Keystroke(Enum):
    SKIP = ""
    BACK = "b"
    DONE = "d"


def ask_for_controls(port: str, decks: int, idle_s: float, base: ControlMap) -> Controls:
    with closing(PortProbe([port])) as probe:
        probe.wait_until_open()
        if trouble := probe.trouble(port):
            raise RunError(trouble)
        say(f'Hands off "{port}" for {idle_s:g} s. If its platters have motors, let them run.')
        chatter = measure_chatter(probe.listen(idle_s), idle_s, base)
        if trouble := probe.trouble(port):
            raise RunError(trouble)
        _show_chatter(chatter)
        say("Now each control in turn.")
        say(KEYS)
        named = LearnDialogue(probe, port, chatter).name_controls(prompts(decks))
    # Room for chatter must not make a mix control of what the mapping says is none.
    noisy = {one.control for one in chatter if one.remedy}
    known = {address: spec for address, spec in base.controls.items() if address in noisy}
    return allow_for(known | named, chatter)


def _show_chatter(chatter: list[Chatter]) -> None:
    say("Idle chatter:" if chatter else "It has no idle chatter.")
    for one in chatter:
        verdict = "would count as a takeover" if one.misleading else "harmless"
        if one.remedy:
            verdict += "; the profile will allow for it"
        say(f"  {one.control}: {one.per_s:g} a second over {one.spread} steps, {verdict}")


class LearnDialogue:
    def __init__(self, probe: PortProbe, port: str, chatter: list[Chatter]) -> None:
        self._probe, self._port, self._chatter = probe, port, chatter
        self._answers: list[Controls] = []

    def name_controls(self, questions: list[Prompt]) -> Controls:
        while (index := len(self._answers)) < len(questions):
            say(f"[{index + 1}/{len(questions)}] {questions[index].instruction}.")
            answer = self._await(questions[index])
            if answer is Keystroke.DONE:
                break
            if answer is Keystroke.BACK:
                del self._answers[-1:]
            elif answer is Keystroke.SKIP:
                self._answers.append({})
            else:
                self._answers.append(answer)
                main = (item for item in answer.items() if item[1].kind is not Kind.FINE)
                say("  " + ", ".join(f"{address}: {spec.kind}" for address, spec in main))
        return self._named()

    def _named(self) -> Controls:
        return {address: spec for answer in self._answers for address, spec in answer.items()}

    def _await(self, prompt: Prompt) -> Controls | Keystroke:
        burst: list[Midi] = []
        told = None
        while (key := _key()) is None:
            burst = self._since(BURST_S, burst + self._probe.listen(LOOK_S))
            trouble = self._probe.trouble(self._port)
            if found := identify(burst, prompt, self._chatter):
                found = identify(self._until_rest(burst, prompt), prompt, self._chatter) or found
                named = self._named()
                if not (taken := found.keys() & named.keys()):
                    return found
                burst, trouble = [], f"that one is already the {named[min(taken)].name}"
            if trouble and trouble != told:
                say(f"  Still waiting: {trouble}.")
                told = trouble
        return key

    def _until_rest(self, burst: list[Midi], prompt: Prompt) -> list[Midi]:
        """The rest of the move, which would otherwise answer the next question."""
        until = self._probe.now + BURST_S
        while True:
            burst = burst + (more := self._probe.listen(REST_S))
            if self._probe.now > until or not identify(more, prompt, self._chatter):
                return burst

    def _since(self, seconds: float, messages: list[Midi]) -> list[Midi]:
        start = self._probe.now - seconds
        return [message for message in messages if message.t > start]


def _key() -> Keystroke | None:
    try:
        line = typed_line()
    except EOFError:
        return Keystroke.DONE
    if line is None:
        return None
    try:
        return Keystroke(line[:1].lower())
    except ValueError:
        say(f"  {KEYS}")
        return None
