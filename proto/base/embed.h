/* Puts a file into the program. The Makefile must name it as a prerequisite of the object. */
#pragma once

/* Declares `name` as the file's text, with a NUL after it. The path starts at the top of the project. */
#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n.incbin \"" path                   \
            "\"\n.byte 0\n.popsection");                                                                               \
    extern const char(name)[]
