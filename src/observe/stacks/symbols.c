/* Names and unwinding, by elfutils' libdw.
 *
 * Every file is mapped at the start, which reads next to nothing and keeps no descriptor: by the
 * time of a stall, an upgrade may have replaced it. libdw looks for names in the symbol table, and
 * in a stripped file among the exported symbols and in .gnu_debugdata, which keep-names adds. It is
 * never sent to look for separate debug files, as that may use the network. */
#include "observe/stacks/symbols.h"

#include "base/bounds.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

/* As DWARF numbers it. Elsewhere, a sleeping thread's stack is its innermost frame alone. */
#if defined(__x86_64__)
enum { STACK_POINTER = 7 };
#elif defined(__aarch64__)
enum { STACK_POINTER = 31 };
#else
enum { STACK_POINTER = -2 };
#endif

enum { KNOWN_FRAMES = 509 };

struct symbols {
    Dwfl *dwfl;
    unsigned long long loads; /* and unloads, by the time that `dwfl` was made */
    struct unwinding {
        Dwarf_Word stack_pointer, program_counter;
        uintptr_t *addresses;
        size_t depth;
    } unwinding;
    /* libdw searches a whole symbol table for each address. */
    struct known_frame {
        uintptr_t address;
        struct frame frame;
    } known[KNOWN_FRAMES];
};

static int take_mapped_file(Dwfl_Module *module, void **mapped, const char *name, Dwarf_Addr base,
                            char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)path;
    *elf = *mapped;
    *mapped = NULL;
    return -1;
}

static int find_no_debug_file(Dwfl_Module *module, void **mapped, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word crc, char **debug_path)
{
    (void)module, (void)mapped, (void)name, (void)base, (void)path, (void)link, (void)crc;
    (void)debug_path;
    return -1;
}

static Elf *map_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf)
        elf_cntl(elf, ELF_C_FDDONE);
    close(fd);
    return elf;
}

static int add_file(struct dl_phdr_info *file, size_t size, void *arg)
{
    (void)size;
    struct symbols *symbols = arg;
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD)
            continue;
        start = smaller(start, file->dlpi_addr + (part->p_vaddr & -part->p_align));
        end = larger(end, file->dlpi_addr + part->p_vaddr + part->p_memsz);
    }
    bool is_program = !file->dlpi_name[0];
    const char *name = is_program ? program_invocation_short_name : basename(file->dlpi_name);
    Dwfl_Module *module = start < end ? dwfl_report_module(symbols->dwfl, name, start, end) : NULL;
    if (!module)
        return 0;
    void **mapped;
    dwfl_module_info(module, &mapped, NULL, NULL, NULL, NULL, NULL, NULL);
    if (start != getauxval(AT_SYSINFO_EHDR)) /* the vDSO has no file */
        *mapped = map_file(is_program ? "/proc/self/exe" : file->dlpi_name);
    return 0;
}

static int unmap_if_unused(Dwfl_Module *module, void **mapped, const char *name, Dwarf_Addr base,
                           void *arg)
{
    (void)module, (void)name, (void)base, (void)arg;
    elf_end(*mapped);
    return DWARF_CB_OK;
}

static void forget_files(struct symbols *symbols)
{
    if (symbols->dwfl)
        dwfl_getmodules(symbols->dwfl, unmap_if_unused, NULL, 0);
    dwfl_end(symbols->dwfl);
    memset(symbols->known, 0, sizeof symbols->known);
}

/* The thread may wake and end at any time, so its stack is read in a way that cannot fault. */
static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *arg)
{
    (void)dwfl, (void)arg;
    uintptr_t value = 0;
    struct iovec to = {&value, sizeof value};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec from = {(void *)(uintptr_t)address, sizeof value};
    bool was_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof value;
    *word = value;
    return was_read;
}

static pid_t the_one_thread(Dwfl *dwfl, void *symbols, void **thread_arg)
{
    (void)dwfl;
    bool first = !*thread_arg;
    *thread_arg = symbols;
    return first ? 1 : 0;
}

static bool set_registers(Dwfl_Thread *thread, void *arg)
{
    const struct unwinding *unwinding = &((struct symbols *)arg)->unwinding;
    dwfl_thread_state_register_pc(thread, unwinding->program_counter);
    return dwfl_thread_state_registers(thread, STACK_POINTER, 1, &unwinding->stack_pointer);
}

static int count_loads(struct dl_phdr_info *file, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = file->dlpi_adds + file->dlpi_subs;
    return 1;
}

void symbols_refresh(struct symbols *symbols)
{
    static const Dwfl_Callbacks files = {.find_elf = take_mapped_file,
                                         .find_debuginfo = find_no_debug_file};
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    Dwfl *fresh = symbols->dwfl && loads == symbols->loads ? NULL : dwfl_begin(&files);
    if (!fresh)
        return;
    forget_files(symbols);
    symbols->dwfl = fresh;
    symbols->loads = loads;
    dl_iterate_phdr(add_file, symbols);
    dwfl_report_end(fresh, NULL, NULL);
}

struct symbols *symbols_new(void)
{
    struct symbols *symbols = calloc(1, sizeof *symbols);
    if (symbols)
        symbols_refresh(symbols);
    if (symbols && symbols->dwfl)
        return symbols;
    free(symbols);
    return NULL;
}

void symbols_free(struct symbols *symbols)
{
    if (symbols)
        forget_files(symbols);
    free(symbols);
}

static struct frame look_up(Dwfl *dwfl, uintptr_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    if (!module)
        return (struct frame){NULL, "?", address};
    Dwarf_Addr start;
    const char *file = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    GElf_Off into;
    GElf_Sym symbol;
    const char *function = dwfl_module_addrinfo(module, address, &into, &symbol, NULL, NULL, NULL);
    /* For a function without a symbol, libdw may offer a label somewhere before it. */
    return (struct frame){function && into < symbol.st_size ? function : NULL, file,
                          address - start};
}

struct frame symbols_frame(struct symbols *symbols, uintptr_t address)
{
    struct known_frame *known = &symbols->known[address % KNOWN_FRAMES];
    if (!known->frame.file || known->address != address)
        *known = (struct known_frame){address, look_up(symbols->dwfl, address)};
    return known->frame;
}

/* A return address may be past the end of the calling function. The byte before it is not. */
static int add_frame(Dwfl_Frame *frame, void *arg)
{
    struct unwinding *unwinding = arg;
    Dwarf_Addr address;
    if (!dwfl_frame_pc(frame, &address, NULL))
        return DWARF_CB_ABORT;
    unwinding->addresses[unwinding->depth++] = address - 1;
    return unwinding->depth < STACK_DEPTH_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

size_t symbols_unwind(struct symbols *symbols, uintptr_t stack_pointer, uintptr_t program_counter,
                      uintptr_t addresses[STACK_DEPTH_MAX])
{
    static const Dwfl_Thread_Callbacks thread = {.next_thread = the_one_thread,
                                                 .memory_read = read_word,
                                                 .set_initial_registers = set_registers};
    symbols->unwinding = (struct unwinding){stack_pointer, program_counter, addresses, 0};
    if (dwfl_pid(symbols->dwfl) < 0)
        dwfl_attach_state(symbols->dwfl, NULL, getpid(), &thread, symbols);
    if (STACK_POINTER >= 0)
        dwfl_getthread_frames(symbols->dwfl, 1, add_frame, &symbols->unwinding);
    addresses[0] = program_counter;
    return larger(symbols->unwinding.depth, 1);
}
