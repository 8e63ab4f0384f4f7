"""From a send and the settings to its class, dedupe key and limits. No I/O."""
