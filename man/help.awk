# Copies a man page, and replaces @SETTINGS@ and @COMMANDS@ with what the built programs say.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

function finish(command, found) {
    if (close(command) != 0 || !found) {
        print "help.awk: nothing usable from " command > "/dev/stderr"
        exit 1
    }
}

# "  --name VALUE  (default X)", then a line of help.
function settings(command, line, word, notes, found) {
    while ((command | getline line) > 0) {
        if (line !~ /^  --/)
            continue
        split(substr(line, 5), word, " ")
        gsub(/[][]/, "", word[2])
        notes = match(line, /  \(/) ? substr(line, RSTART + 1) : ""
        gsub(/\)  \(/, "; ", notes)
        command | getline line
        print ".TP\n\\fB" escaped(word[1]) "\\fR = \\fI" escaped(word[2]) "\\fR" escaped(notes)
        print escaped(substr(line, 7))
        found = 1
    }
    finish(command, found)
}

function verbatim(command, line, found) {
    print ".nf"
    while ((command | getline line) > 0) {
        print escaped(line)
        found = 1
    }
    print ".fi"
    finish(command, found)
}

function commands(command, line, word, found) {
    while ((command | getline line) > 0) {
        if (line !~ /^  [a-z]/)
            continue
        split(line, word, " ")
        print ".SS " word[1]
        verbatim("./phasectl " word[1] " --help")
        found = 1
    }
    finish(command, found)
}

$0 == "@SETTINGS@" { settings("./phased --help"); next }
$0 == "@COMMANDS@" { commands("./phasectl --help"); next }
{ print }
