"""The config: every key, its default and its range."""

from msgspec.structs import replace

from monitor.config.alerts import Clipping, DeadChannel, Silence
from monitor.config.audio import Audio, Taps
from monitor.config.control import MidiPort, OscPort, Ownership
from monitor.config.estimate import Estimate
from monitor.config.mix import Mix
from monitor.config.notify import Hours, Notify
from monitor.config.runs import Labels, Library, Storage
from monitor.config.serve import Access, Http, Zmq
from monitor.schema import Section


class Config(Section, frozen=True):
    audio: Audio = Audio()
    taps: Taps = Taps()
    midi: tuple[MidiPort, ...] = ()
    osc: tuple[OscPort, ...] = ()
    ownership: Ownership = Ownership()
    silence: Silence = Silence()
    clipping: Clipping = Clipping()
    dead_channel: DeadChannel = DeadChannel()
    mix: Mix = Mix()
    estimate: Estimate = Estimate()
    library: Library = Library()
    zmq: Zmq = Zmq()
    http: Http = Http()
    access: Access = Access()
    notify: Notify = Notify()
    hours: Hours = Hours()
    storage: Storage = Storage()
    labels: Labels = Labels()

    def __post_init__(self) -> None:
        names = [port.port.lower() for port in self.ports]
        if len(set(names)) < len(names):
            twice = max(names, key=names.count)
            raise ValueError(f'two ports are named "{twice}"; give each its own `port`')

    @property
    def ports(self) -> tuple[MidiPort | OscPort, ...]:
        return self.midi + self.osc

    @property
    def records(self) -> bool:
        return self.labels != Labels() if self.storage.record is None else self.storage.record

    def public(self) -> "Config":
        """The config as runs store it: without its secrets. A command's arguments may be one."""
        return replace(
            self,
            zmq=Zmq(self.zmq.publish, self.zmq.events),
            http=Http(self.http.listen),
            notify=replace(self.notify, urls=(), command=(), recovery_command=(), command_dir=None),
        )
