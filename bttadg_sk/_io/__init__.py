"""From files, directories and manifests to runs with typed channels and cues."""
