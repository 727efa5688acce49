"""RSS, Atom, JSON Feed and NewsML."""
