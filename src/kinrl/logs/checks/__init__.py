"""What a log gives cause to refuse, to correct or to warn of."""
