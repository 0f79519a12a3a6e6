"""The routes. They only translate: each rule lives in the coordinator."""
