"""Objects as polygons, and the files that hold them."""
