"""Pictures of a result, and the page that holds them."""
