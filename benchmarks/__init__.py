"""Side-by-side runs of this project and its peers: `make bench`."""
