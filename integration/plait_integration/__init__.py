"""Git as a plain library: snapshots, bundles and combinations."""
