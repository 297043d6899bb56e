"""One module for each way of storing rows. `detect` picks among them."""
