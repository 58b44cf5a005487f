// Reports Auto DJ, the decks and the mix controls to setwatch. It sets nothing in Mixxx.
// The messages are described in monitor/decks/telemetry.py. Mixxx 2.3 runs ES5 only.
var Setwatch = {
    SNAPSHOT: [0xF0, 0x7D, 0x53, 0x57, 1],
    CHANGES: [0xF0, 0x7D, 0x53, 0x43, 1],
    APP: typeof Promise === "undefined" ? "[Master]" : "[App]", // renamed in 2.4, which runs ES7
    MAX_DECKS: 4,
    TICK_MS: 20, // the shortest timer that Mixxx allows
    TICKS_PER_SNAPSHOT: 10,
    PATIENCE_TICKS: 6, // the longest wait for readings that agree
    AGREEMENT_S: 0.0005, // less than any audio buffer
    SEEK_S: 0.15,
    JUMP_S: 0.25, // Mixxx updates a position only about 15 times a second
    MAX_CHANGES: 40,
    UNSET: -1,

    changes: [],
    playheads: [],
    loads: [],
    samplers: 0,
    previous: [],
    sentState: "",
    ticksSinceSent: 0,
    ticksWaited: 0
};

// Each is [its number in the message, group, keys]. "#" stands for the deck or the effect unit.
Setwatch.SEEK = 0;
Setwatch.LOAD = 1;
Setwatch.SAMPLER = 38;
Setwatch.DECK_CONTROLS = [
    [2, "[Channel#]", "play"],
    [3, "[Channel#]", "volume"],
    [4, "[Channel#]", "pregain"],
    [5, "[EqualizerRack1_[Channel#]_Effect1]", "parameter1"],
    [6, "[EqualizerRack1_[Channel#]_Effect1]", "parameter2"],
    [7, "[EqualizerRack1_[Channel#]_Effect1]", "parameter3"],
    [8, "[EqualizerRack1_[Channel#]_Effect1]", "button_parameter1 button_parameter2 button_parameter3"],
    [9, "[QuickEffectRack1_[Channel#]]", "super1"],
    [10, "[QuickEffectRack1_[Channel#]]", "enabled"],
    [10, "[QuickEffectRack1_[Channel#]_Effect1]", "enabled"],
    [11, "[Channel#]", "mute"],
    [12, "[Channel#]", "rate_ratio"],
    [13, "[Channel#]", "sync_enabled"],
    [14, "[Channel#]", "loop_enabled"],
    [15, "[Channel#]", "loop_start_position loop_end_position"],
    [16, "[Channel#]", "rate_temp_up rate_temp_down rate_temp_up_small rate_temp_down_small jog"],
    [17, "[Channel#]", "scratch2_enable scratch_position_enable reverse fwd back"],
    [18, "[Channel#]", "pitch_adjust"],
    [19, "[Channel#]", "file_bpm local_bpm intro_start_position outro_end_position"]
];
Setwatch.MIXER_CONTROLS = [
    [32, "[Master]", "crossfader"],
    [33, "[Master]", "gain"],
    [34, "[AutoDJ]", "enabled"],
    [35, "[AutoDJ]", "fade_now skip_next"]
];
Setwatch.EFFECT_CONTROLS = [
    [36, "[EffectRack1_EffectUnit#]", "mix"],
    [37, "[EffectRack1_EffectUnit#_Effect1]", "enabled"],
    [37, "[EffectRack1_EffectUnit#_Effect2]", "enabled"],
    [37, "[EffectRack1_EffectUnit#_Effect3]", "enabled"]
];

Setwatch.init = function() {
    Setwatch.watch(Setwatch.MIXER_CONTROLS, 0);
    [1, 2, 3, 4].forEach(function(unit) { Setwatch.watch(Setwatch.EFFECT_CONTROLS, unit); });
    Setwatch.timer = engine.beginTimer(Setwatch.TICK_MS, Setwatch.tick);
};

Setwatch.shutdown = function() {
    engine.stopTimer(Setwatch.timer);
    Setwatch.sendSnapshot(false, false, []);
};

Setwatch.watch = function(controls, number) {
    controls.forEach(function(control) {
        var group = control[1].replace("#", number);
        control[2].split(" ").forEach(function(key) {
            var before = engine.getParameter(group, key);
            engine.makeConnection(group, key, function(value) {
                var after = engine.getParameterForValue(group, key, value);
                if (after !== before) {
                    Setwatch.note(number, control[0], before, after);
                }
                before = after;
            });
        });
    });
};

// Only their starts are reported, as a sampler stops by itself. A skin can add more at any time.
Setwatch.watchSamplers = function() {
    while (Setwatch.samplers < engine.getValue(Setwatch.APP, "num_samplers")) {
        Setwatch.samplers++;
        engine.makeConnection("[Sampler" + Setwatch.samplers + "]", "play", function(playing) {
            if (playing > 0) {
                Setwatch.note(0, Setwatch.SAMPLER, 0, 1);
            }
        });
    }
};

// Steps of one control in one direction become one change.
Setwatch.note = function(number, control, before, after) {
    var last = Setwatch.changes.filter(function(change) {
        return change.number === number && change.control === control;
    }).pop();
    if (last && last.after === before && (after - before) * (last.after - last.before) > 0) {
        last.after = after;
    } else if (!last || Setwatch.changes.length < Setwatch.MAX_CHANGES) {
        Setwatch.changes.push({number: number, control: control, before: before, after: after});
    }
};

// A seek has no control of its own: the playhead is somewhere that playing could not take it.
Setwatch.noteSeek = function(deck) {
    var now = Date.now(), last = Setwatch.playheads[deck.number];
    var speed = deck.playing ? deck.rate : 0;
    if (last && last.loads === deck.loads && last.position === deck.position && speed) {
        last.speed = speed;
        return;
    }
    Setwatch.playheads[deck.number] = {
        at: now, position: deck.position, speed: speed, loads: deck.loads, loop: deck.loop
    };
    if (!last || last.loads !== deck.loads) {
        return;
    }
    var seconds = Math.max(0, now - last.at) / 1000, moved = deck.position - last.position;
    var furthest = Math.max(0, speed, last.speed) * (seconds + Setwatch.JUMP_S);
    var furthestBack = Math.min(0, speed, last.speed) * (seconds + Setwatch.JUMP_S);
    var looped = [deck.loop, last.loop].some(function(loop) {
        var unwrapped = loop ? moved + (speed < 0 ? -1 : 1) * loop : 0;
        return loop && Math.abs(moved) <= loop && unwrapped <= furthest && unwrapped >= furthestBack;
    });
    if (!looped && (moved > furthest + Setwatch.JUMP_S / 4 || moved < furthestBack - Setwatch.JUMP_S / 4)) {
        Setwatch.note(deck.number, Setwatch.SEEK, last.position, deck.position);
    }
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

    Setwatch.watchSamplers();
    decks.forEach(Setwatch.noteSeek);
    if (Setwatch.changes.length > 0) {
        Setwatch.sendChanges(decks);
    }

    var due = Setwatch.ticksSinceSent >= Setwatch.TICKS_PER_SNAPSHOT;
    if (due || sought || state !== Setwatch.sentState || Setwatch.ticksWaited > 0) {
        Setwatch.ticksWaited++;
        if (agreed || Setwatch.ticksWaited > Setwatch.PATIENCE_TICKS) {
            Setwatch.sendSnapshot(autoDj, agreed, decks);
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
    var count = Math.min(Setwatch.MAX_DECKS, engine.getValue(Setwatch.APP, "num_decks"));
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
            Setwatch.note(number, Setwatch.LOAD, 0, samples > 0 ? 1 : 0);
        });
        Setwatch.watch(Setwatch.DECK_CONTROLS, number);
    }
    var samples = get("track_samples");
    var samplesPerSecond = 2 * get("track_samplerate"); // Mixxx counts both channels
    if (samples <= 0 || samplesPerSecond <= 0) {
        return null;
    }
    // Not beat_distance: under sync it leaves out the offset that a DJ has nudged in.
    var beats = [get("beat_prev"), get("beat_next")];
    var onGrid = beats.indexOf(Setwatch.UNSET) < 0;
    var position = get("playposition") * samples;
    var loop = get("loop_enabled") > 0 ? get("loop_end_position") - get("loop_start_position") : 0;
    var outro = [get("outro_start_position"), get("outro_end_position"), samples].filter(function(at) {
        return at > 0;
    })[0];
    return {
        number: number,
        loads: Setwatch.loads[number],
        playing: get("play") > 0,
        keylock: get("keylock") > 0,
        key: get("file_key"),
        synced: get("sync_enabled") > 0,
        position: position / samplesPerSecond,
        untilOutro: (outro - position) / samplesPerSecond,
        untilEnd: (samples - position) / samplesPerSecond,
        loop: (loop || (get("repeat") > 0 ? samples : 0)) / samplesPerSecond,
        rate: get("rate_ratio") * (get("reverse") > 0 ? -1 : 1),
        bpm: get("file_bpm"),
        beatBefore: onGrid ? beats[0] / samplesPerSecond : 0,
        beatAfter: onGrid ? beats[1] / samplesPerSecond : 0,
        pitch: get("pitch")
    };
};

Setwatch.sendSnapshot = function(autoDj, simultaneous, decks) {
    var reportsChanges = true;
    var message = Setwatch.SNAPSHOT.concat(Setwatch.flags(autoDj, simultaneous, reportsChanges));
    decks.forEach(function(deck) {
        var flags = Setwatch.flags(deck.playing, deck.keylock);
        var numbers = [deck.position, deck.rate, deck.bpm, deck.beatBefore, deck.beatAfter, deck.pitch];
        message.push(deck.number, flags, deck.loads % 128, deck.key);
        message = message.concat.apply(message, numbers.map(Setwatch.digits));
    });
    Setwatch.send(message);
};

Setwatch.sendChanges = function(decks) {
    var message = Setwatch.CHANGES.concat(decks.length);
    decks.forEach(function(deck) {
        message = message.concat(deck.number, Setwatch.flags(deck.playing, deck.synced, deck.loop),
            Setwatch.digits(deck.untilOutro), Setwatch.digits(deck.untilEnd));
    });
    Setwatch.changes.splice(0, Setwatch.MAX_CHANGES).forEach(function(change) {
        message = message.concat(change.number, change.control,
            Setwatch.digits(change.before), Setwatch.digits(change.after));
    });
    Setwatch.send(message);
};

Setwatch.send = function(message) {
    midi.sendSysexMsg(message.concat(0xF7), message.length + 1);
};

Setwatch.flags = function(first, second, third) {
    return (first ? 1 : 0) + (second ? 2 : 0) + (third ? 4 : 0);
};

// Hundred-thousandths, plus 2^34, as five 7-bit digits with the highest first.
Setwatch.digits = function(value) {
    var limit = Math.pow(2, 34);
    var whole = Math.max(-limit, Math.min(limit - 1, Math.round(value * 100000) || 0)) + limit;
    return [4, 3, 2, 1, 0].map(function(place) {
        return Math.floor(whole / Math.pow(128, place)) % 128;
    });
};
