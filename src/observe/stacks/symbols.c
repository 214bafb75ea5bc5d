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

/* As DWARF numbers them. Elsewhere, a sleeping thread's stack is its innermost frame alone. */
enum { NO_REGISTER = -2 };
#if defined(__x86_64__)
enum { STACK_POINTER = 7, FRAME_POINTER = 6 };
#elif defined(__aarch64__)
enum { STACK_POINTER = 31, FRAME_POINTER = NO_REGISTER };
#else
enum { STACK_POINTER = NO_REGISTER, FRAME_POINTER = NO_REGISTER };
#endif

enum { KNOWN_FRAMES = 509, FRAME_WORDS_MAX = 2048 };

struct symbols {
    Dwfl *dwfl;
    unsigned long long loads; /* and unloads, by the time that `dwfl` was made */
    struct unwinding {
        Dwarf_Word stack_pointer, program_counter, frame_pointer; /* the last may be 0 */
        uintptr_t highest_read;
        uintptr_t *addresses;
        size_t depth;
    } unwinding;
    /* libdw searches a whole symbol table for each address. */
    struct known_frame {
        uintptr_t address;
        struct stack_frame frame;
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
static size_t read_memory(uintptr_t address, void *out, size_t length)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec from = {(void *)address, length};
    ssize_t count = process_vm_readv(getpid(), &(struct iovec){out, length}, 1, &from, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *arg)
{
    (void)dwfl;
    struct unwinding *unwinding = &((struct symbols *)arg)->unwinding;
    uintptr_t value;
    if (read_memory(address, &value, sizeof value) != sizeof value)
        return false;
    unwinding->highest_read = larger(unwinding->highest_read, address);
    *word = value;
    return true;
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
    if (unwinding->frame_pointer)
        dwfl_thread_state_registers(thread, FRAME_POINTER, 1, &unwinding->frame_pointer);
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

/* The first search builds a table. Without memory for it, dwfl_addrmodule returns a wild pointer.
 */
static Dwfl_Module *module_at(Dwfl *dwfl, uintptr_t address)
{
    Dwfl_Module *module = NULL;
    dwfl_addrsegment(dwfl, address, &module);
    return module;
}

static struct stack_frame look_up(Dwfl *dwfl, uintptr_t address)
{
    Dwfl_Module *module = module_at(dwfl, address);
    if (!module)
        return (struct stack_frame){.file = "?", .offset = address};
    Dwarf_Addr start;
    const char *file = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    GElf_Off into;
    GElf_Sym symbol;
    const char *function = dwfl_module_addrinfo(module, address, &into, &symbol, NULL, NULL, NULL);
    /* For a function without a symbol, libdw may offer a label somewhere before it. */
    if (!function || into >= symbol.st_size)
        return (struct stack_frame){.file = file, .offset = address - start};
    return (struct stack_frame){function, address - into, file, address - start};
}

struct stack_frame symbols_frame(struct symbols *symbols, uintptr_t address)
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

/* A function with a frame pointer keeps it just below its return address. That address is known by
 * the x86 instruction before it, a direct call of this very function. Returns 0 if there is none.
 */
static uintptr_t find_frame_pointer(struct symbols *symbols, uintptr_t entry, uintptr_t from)
{
    enum { DIRECT_CALL = 0xe8 };
    uintptr_t words[FRAME_WORDS_MAX];
    size_t count = read_memory(from, words, sizeof words) / sizeof *words;
    Dwfl_Module *module = module_at(symbols->dwfl, entry);
    for (size_t i = 1; i < count; i++) {
        struct __attribute__((packed)) {
            uint8_t opcode;
            int32_t distance;
        } call;
        if (module_at(symbols->dwfl, words[i]) == module &&
            read_memory(words[i] - sizeof call, &call, sizeof call) == sizeof call &&
            call.opcode == DIRECT_CALL && words[i] + (uintptr_t)(intptr_t)call.distance == entry)
            return from + (i - 1) * sizeof *words;
    }
    return 0;
}

static void unwind(struct symbols *symbols)
{
    symbols->unwinding.depth = 0;
    dwfl_getthread_frames(symbols->dwfl, 1, add_frame, &symbols->unwinding);
}

size_t symbols_unwind(struct symbols *symbols, uintptr_t stack_pointer, uintptr_t program_counter,
                      uintptr_t addresses[STACK_DEPTH_MAX])
{
    static const Dwfl_Thread_Callbacks thread = {.next_thread = the_one_thread,
                                                 .memory_read = read_word,
                                                 .set_initial_registers = set_registers};
    struct unwinding *unwinding = &symbols->unwinding;
    *unwinding = (struct unwinding){stack_pointer, program_counter, 0, stack_pointer, addresses, 0};
    if (dwfl_pid(symbols->dwfl) < 0)
        dwfl_attach_state(symbols->dwfl, NULL, getpid(), &thread, symbols);
    /* The unwinder calls dwfl_addrmodule, so the table must be there first. */
    if (STACK_POINTER >= 0 && module_at(symbols->dwfl, program_counter))
        unwind(symbols);
    if (FRAME_POINTER >= 0 && unwinding->depth > 0 && unwinding->depth < STACK_DEPTH_MAX) {
        uintptr_t entry = symbols_frame(symbols, addresses[unwinding->depth - 1]).entry;
        if (entry)
            unwinding->frame_pointer = find_frame_pointer(symbols, entry, unwinding->highest_read);
        if (unwinding->frame_pointer)
            unwind(symbols);
    }
    addresses[0] = program_counter;
    return larger(unwinding->depth, 1);
}
