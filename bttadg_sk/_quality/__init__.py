"""Signal quality: interference, bad channels, artifacts and change points."""
