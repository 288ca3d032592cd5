"""Lightning callbacks for a `BiLevelLoop`."""
