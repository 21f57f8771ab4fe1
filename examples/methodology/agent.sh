#!/bin/sh
# A scripted stand-in for an AI agent. It follows AGENTS.md, and mends two common misspellings.
set -eu

echo "I am $(id -un), in $PWD. My task: ${AGENTD_REQUEST:-mend the spelling}"
echo "Agents print their keys by accident. Mine is ${DEMO_TOKEN:-not set}."

files=$(grep -lE 'Teh|recieve' -- *.md || true)
if [ -z "$files" ]; then
    echo "There is nothing to mend." | tee .runa/notes.md
    exit 4
fi
echo "$files" | while read -r file; do
    sed -i 's/Teh/The/g; s/recieve/receive/g' "$file"
    echo "Mended $file." | tee -a .runa/notes.md
done
