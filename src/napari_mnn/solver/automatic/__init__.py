"""The stages of `restore`, its iteration and its learned penalty."""
