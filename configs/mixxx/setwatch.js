// Reports Auto DJ and every loaded deck to setwatch. It only reads; it sets nothing in Mixxx.
// The message is described in monitor/control/telemetry.py. Mixxx 2.3 runs ES5 only.
var Setwatch = {
    HEADER: [0xF0, 0x7D, 0x53, 0x57, 1],
    MAX_DECKS: 4,
    TICK_MS: 20, // the shortest timer that Mixxx allows
    TICKS_PER_SNAPSHOT: 10,
    PATIENCE_TICKS: 6, // the longest wait for readings that agree
    AGREEMENT_S: 0.0005, // less than any audio buffer
    SEEK_S: 0.15,
    NO_BEAT: -1,

    loads: [],
    previous: [],
    sentState: "",
    ticksSinceSent: 0,
    ticksWaited: 0
};

Setwatch.init = function() {
    Setwatch.timer = engine.beginTimer(Setwatch.TICK_MS, Setwatch.tick);
};

Setwatch.shutdown = function() {
    engine.stopTimer(Setwatch.timer);
    Setwatch.send(false, false, []);
};

// Mixxx's audio thread moves the decks one after another while this script reads them, so a
// reading can catch one deck a whole buffer ahead of the next. That would look like a beat
// error. A reading is trusted once every playing deck has run equally long since the one before.
Setwatch.tick = function() {
    var autoDj = engine.getValue("[AutoDJ]", "enabled") > 0;
    var decks = Setwatch.readDecks();
    var runs = Setwatch.runTimes(Setwatch.previous, decks);
    var least = Math.min.apply(null, runs), most = Math.max.apply(null, runs);
    var sought = least < 0 || most > Setwatch.SEEK_S;
    var agreed = runs.length === 0 || (least > 0 && !sought && most - least < Setwatch.AGREEMENT_S);
    var state = JSON.stringify([autoDj, decks.map(Setwatch.steadyState)]);
    Setwatch.previous = decks;
    Setwatch.ticksSinceSent++;

    var due = Setwatch.ticksSinceSent >= Setwatch.TICKS_PER_SNAPSHOT;
    if (due || sought || state !== Setwatch.sentState || Setwatch.ticksWaited > 0) {
        Setwatch.ticksWaited++;
        if (agreed || Setwatch.ticksWaited > Setwatch.PATIENCE_TICKS) {
            Setwatch.send(autoDj, agreed, decks);
            Setwatch.sentState = state;
            Setwatch.ticksSinceSent = Setwatch.ticksWaited = 0;
        }
    }
};

// What is reported as soon as it changes.
Setwatch.steadyState = function(deck) {
    return [deck.number, deck.loads, deck.playing, deck.playing ? null : deck.position];
};

// For each playing deck, the seconds for which it has played between two readings.
Setwatch.runTimes = function(before, decks) {
    return decks.filter(function(deck) {
        return deck.playing && deck.rate !== 0;
    }).map(function(deck) {
        var earlier = before.filter(function(other) { return other.number === deck.number; })[0];
        return earlier ? (deck.position - earlier.position) / deck.rate : 0;
    });
};

Setwatch.readDecks = function() {
    var count = Math.min(Setwatch.MAX_DECKS, engine.getValue("[Master]", "num_decks"));
    var decks = [];
    for (var number = 1; number <= count; number++) {
        decks.push(Setwatch.readDeck(number));
    }
    return decks.filter(Boolean);
};

Setwatch.readDeck = function(number) {
    var group = "[Channel" + number + "]";
    var get = function(key) { return engine.getValue(group, key); };
    if (Setwatch.loads[number] === undefined) { // a skin can add decks at any time
        Setwatch.loads[number] = 0;
        engine.makeConnection(group, "track_samples", function(samples) {
            Setwatch.loads[number] += samples > 0 ? 1 : 0;
        });
    }
    var samples = get("track_samples");
    var samplesPerSecond = 2 * get("track_samplerate"); // Mixxx counts both channels
    if (samples <= 0 || samplesPerSecond <= 0) {
        return null;
    }
    // Not beat_distance: under sync it leaves out the offset that a DJ has nudged in.
    var beats = [get("beat_prev"), get("beat_next")];
    var onGrid = beats.indexOf(Setwatch.NO_BEAT) < 0;
    return {
        number: number,
        loads: Setwatch.loads[number],
        playing: get("play") > 0,
        keylock: get("keylock") > 0,
        key: get("file_key"),
        position: get("playposition") * samples / samplesPerSecond,
        rate: get("rate_ratio") * (get("reverse") > 0 ? -1 : 1),
        bpm: get("file_bpm"),
        beatBefore: onGrid ? beats[0] / samplesPerSecond : 0,
        beatAfter: onGrid ? beats[1] / samplesPerSecond : 0,
        pitch: get("pitch")
    };
};

Setwatch.send = function(autoDj, simultaneous, decks) {
    var message = Setwatch.HEADER.concat(Setwatch.flags(autoDj, simultaneous));
    decks.forEach(function(deck) {
        var flags = Setwatch.flags(deck.playing, deck.keylock);
        var numbers = [deck.position, deck.rate, deck.bpm, deck.beatBefore, deck.beatAfter, deck.pitch];
        message.push(deck.number, flags, deck.loads % 128, deck.key);
        message = message.concat.apply(message, numbers.map(Setwatch.digits));
    });
    message.push(0xF7);
    midi.sendSysexMsg(message, message.length);
};

Setwatch.flags = function(first, second) {
    return (first ? 1 : 0) + (second ? 2 : 0);
};

// Hundred-thousandths, plus 2^34, as five 7-bit digits with the highest first.
Setwatch.digits = function(value) {
    var whole = Math.round(value * 100000) + Math.pow(2, 34);
    return [4, 3, 2, 1, 0].map(function(place) {
        return Math.floor(whole / Math.pow(128, place)) % 128;
    });
};
