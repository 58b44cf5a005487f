<?xml version="1.0" encoding="utf-8"?>
<MixxxControllerPreset mixxxVersion="2.3" schemaVersion="1">
    <info>
        <name>setwatch telemetry</name>
        <description>Reports Auto DJ, the decks and the mix controls to setwatch. It changes nothing in Mixxx.</description>
    </info>
    <controller id="setwatch">
        <scriptfiles>
            <file filename="setwatch.js" functionprefix="Setwatch"/>
        </scriptfiles>
        <controls/>
    </controller>
</MixxxControllerPreset>
