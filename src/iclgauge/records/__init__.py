"""Result types that every layer shares. Their fields are the format of `result.json`."""
