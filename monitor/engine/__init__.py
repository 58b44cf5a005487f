"""The pure core: audio and stamped inputs go in; facts, readings and a snapshot come out."""
