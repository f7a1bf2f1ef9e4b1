"""One file a method, named as `method="..."` names it. A run imports only its own."""
