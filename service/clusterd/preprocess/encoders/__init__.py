"""One encoder class for each kind of feature. `registry` lists them."""
