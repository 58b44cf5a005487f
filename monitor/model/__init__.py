"""Events, inputs, facts and config: data and its checks."""
