"""The loop that joins the sources to the engine, and the engine to the store and the outputs."""
