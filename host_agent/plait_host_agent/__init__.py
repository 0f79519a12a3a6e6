"""The daemon on each machine: copies, harnesses, sealing and its journal."""
