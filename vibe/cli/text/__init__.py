"""Styled lines, and what turns Markdown, code and diffs into them. Nothing here reads text as markup."""
