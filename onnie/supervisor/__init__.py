"""The embedded stack: installs, starts and supervises everything that `onnie up` runs."""
