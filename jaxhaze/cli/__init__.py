"""The `jaxhaze` command: parse, call one public function, print."""
