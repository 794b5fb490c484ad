"""The stage `diseases`, which scores how much each line resembles each human disease."""
