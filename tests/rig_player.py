"""The JACK client behind `tests.rig.Player`: one JSON command in and one answer out, per line."""

import gc
import heapq
import itertools
import json
import os
import sys
import threading

import jack
import numpy as np


class Client:
    def __init__(self, name):
        self.jack = jack.Client(name, use_exact_name=True, no_start_server=True)
        self.lock = threading.Lock()
        self.outputs, self.midi = [], {}
        self.audio, self.loop, self.playing = None, True, False
        self.position = self.clock = self.xruns = self.graph_changes = 0
        self.due, self.order = [], itertools.count()
        self.jack.set_process_callback(self.process)
        self.jack.set_xrun_callback(self.on_xrun)
        self.jack.set_client_registration_callback(self.on_graph_change)
        self.jack.set_port_connect_callback(self.on_graph_change, only_available=False)
        self.jack.set_shutdown_callback(lambda *_: os._exit(0))
        self.jack.activate()

    def on_xrun(self, _):
        self.xruns += 1

    def on_graph_change(self, *_):
        self.graph_changes += 1

    def process(self, frames):
        with self.lock:
            self.write_audio(frames)
            self.write_midi(frames)
            self.clock += frames
            self.position += frames * self.playing

    def write_audio(self, frames):
        for port in self.outputs:
            port.get_array().fill(0)
        if self.playing and self.audio is not None:
            if self.loop:
                wanted = np.arange(self.position, self.position + frames)
                block = self.audio.take(wanted % self.audio.shape[1], axis=1)
            else:
                block = self.audio[:, self.position : self.position + frames]
            for port, samples in zip(self.outputs, block, strict=False):
                port.get_array()[: len(samples)] = samples

    def write_midi(self, frames):
        for port in self.midi.values():
            port.clear_buffer()
        while self.due and self.due[0][0] < self.clock + frames:
            frame, _, name, data = heapq.heappop(self.due)
            if name in self.midi:
                self.midi[name].write_midi_event(max(0, frame - self.clock), data)

    def enqueue(self, seconds, port, data):
        frame = self.clock + round(seconds * self.jack.samplerate)
        heapq.heappush(self.due, (frame, next(self.order), port, bytes(data)))

    def load(self, path, loop):
        audio = np.load(path)
        numbers = range(len(self.outputs), len(audio))
        ports = [self.jack.outports.register(f"out_{number + 1}") for number in numbers]
        with self.lock:
            self.outputs += ports
            self.audio, self.loop, self.position = audio, loop, 0

    def play(self, schedule):
        with self.lock:
            self.playing, self.position = True, 0
            for entry in schedule:
                self.enqueue(*entry)

    def pause(self):
        self.playing = False

    def plug(self, name):
        port = self.jack.midi_outports.register(name)
        with self.lock:
            self.midi[name] = port

    def unplug(self, name):
        with self.lock:
            port = self.midi.pop(name)
        port.unregister()

    def send(self, port, messages, per_second):
        with self.lock:
            for index, data in enumerate(messages):
                self.enqueue(index / per_second if per_second else 0, port, data)

    def status(self):
        return {"xruns": self.xruns, "frames": self.position, "graph_changes": self.graph_changes}


if __name__ == "__main__":
    gc.disable()
    client = Client(sys.argv[1])
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        print(json.dumps(getattr(client, command)(*arguments)), flush=True)
    client.jack.deactivate()
    client.jack.close()
    os._exit(0)
