/* Files that the assembler puts into the program. It searches the compiler's -I folders. */
#pragma once

/* Defines `symbol` and `symbol_end`, where a NUL follows the file. They are global because
 * link-time optimisation may move their users into another object. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EMBED_FILE(symbol, path)                                                                   \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #symbol ", " #symbol "_end\n"                                                \
            ".hidden " #symbol ", " #symbol "_end\n" #symbol ": .incbin \"" path "\"\n" #symbol    \
            "_end: .byte 0\n"                                                                      \
            ".popsection");                                                                        \
    __attribute__((visibility("hidden"))) extern const char symbol[], symbol##_end[];
/* NOLINTEND(bugprone-macro-parentheses) */
