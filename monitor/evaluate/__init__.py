"""From journals to results, reports and comparisons."""
