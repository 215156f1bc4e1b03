# Turns Markdown tables into definition lists, since wide tables do not fit a terminal.
!/^\|/ {
    row = 0
    print
    next
}

{
    gsub(/\\\|/, "\001")
    count = split($0, cells, / *\| */) - 1
    for (i = 2; i <= count; i++)
        gsub(/\001/, "|", cells[i])
}

++row == 1 {
    for (i = 2; i <= count; i++)
        titles[i] = cells[i]
}

row > 2 {
    printf "%s\n:", cells[2]
    separator = " "
    for (i = 3; i <= count; i++) {
        if (cells[i] == "")
            continue
        is_self_evident = count == 3 || titles[i] ~ /^(Meaning|Values)$/
        printf "%s%s%s", separator, is_self_evident ? "" : "*" titles[i] ":* ", cells[i]
        separator = "  \n  "
    }
    print separator == " " ? " -\n" : "\n"
}
