"""One module for each way of storing rows. `readers` has the table of them."""
