"""What training looks out for. The errors and notices are here, and the path only calls them."""
