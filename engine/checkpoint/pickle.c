/* A pickle is a program for a stack machine. Python's pickletools module describes each instruction. */
#include "checkpoint/pickle.h"

#include "runtime/error.h"
#include "runtime/headroom.h"

enum {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_POP = '0',
    OP_POP_MARK = '1',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINPERSID = 'Q',
    OP_REDUCE = 'R',
    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_BUILD = 'b',
    OP_GLOBAL = 'c',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_NEWOBJ = 0x81,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_LONG4 = 0x8b,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_BINBYTES8 = 0x8e,
    OP_EMPTY_SET = 0x8f,
    OP_ADDITEMS = 0x90,
    OP_FROZENSET = 0x91,
    OP_STACK_GLOBAL = 0x93,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
    OP_BYTEARRAY8 = 0x96,
};

enum { FIRST_PROTOCOL = 2, LAST_PROTOCOL = 5, MAX_NAME_PART = 200 };
/* An instruction of one byte may make a value and its list, and lengthen three arrays. */
enum { BYTES_AN_INSTRUCTION = 192 };

/* The first fault is kept, and the rest of that instruction goes on harmlessly. */
typedef struct {
    Pickle *pickle;
    const guint8 *bytes;
    gsize size, position;
    GPtrArray *stack; /* NULL is a mark */
    GPtrArray *memo;
    gboolean (*allows)(const char *global);
    const char *path;
    GError *error;
} Machine;

static gboolean require(Machine *machine, gboolean holds, const char *problem)
{
    if (!holds && !machine->error)
        fail(&machine->error, NVFP4_ERROR_BAD_MODEL, "%s is damaged: its pickle %s, near byte %zu. Download it again.",
             machine->path, problem, machine->position);
    return !machine->error;
}

/* Returns NULL after a fault. */
static const guint8 *take(Machine *machine, guint64 size)
{
    if (!require(machine, size <= machine->size - machine->position, "ends early"))
        return NULL;
    machine->position += size;
    return machine->bytes + machine->position - size;
}

static guint64 take_unsigned(Machine *machine, guint size)
{
    const guint8 *bytes = take(machine, size);
    guint64 number = 0;
    for (guint i = 0; bytes && i < size; i++)
        number |= (guint64)bytes[i] << 8 * i;
    return number;
}

static PickleValue take_line(Machine *machine)
{
    const guint8 *start = machine->bytes + machine->position;
    const guint8 *end = memchr(start, '\n', machine->size - machine->position);
    gsize length = end ? (gsize)(end - start) : machine->size;
    take(machine, length + 1);
    return (PickleValue){.kind = PICKLE_STRING, .text = (const char *)start, .length = length};
}

static PickleValue *push(Machine *machine, PickleValue value)
{
    if (machine->pickle->values->len == PICKLE_MAX_VALUES && !machine->error)
        fail(&machine->error, NVFP4_ERROR_BAD_MODEL,
             "%s holds more than %d Python objects, which is the limit. Save only the weights.", machine->path,
             PICKLE_MAX_VALUES);
    PickleValue *kept = g_memdup2(&value, sizeof value);
    g_ptr_array_add(machine->pickle->values, kept);
    g_ptr_array_add(machine->stack, kept);
    return kept;
}

/* The value under `depth` others, or NULL after a fault. */
static PickleValue *peek(Machine *machine, guint depth)
{
    GPtrArray *stack = machine->stack;
    PickleValue *value = depth < stack->len ? stack->pdata[stack->len - 1 - depth] : NULL;
    return require(machine, value != NULL, "lacks a value") ? value : NULL;
}

static PickleValue *pop(Machine *machine)
{
    return peek(machine, 0) ? g_ptr_array_remove_index(machine->stack, machine->stack->len - 1) : NULL;
}

/* Takes the last mark out from under the values that follow it, and returns their count. */
static guint remove_mark(Machine *machine)
{
    GPtrArray *stack = machine->stack;
    guint first = stack->len;
    while (first && stack->pdata[first - 1])
        first--;
    if (!require(machine, first > 0, "lacks a mark"))
        return 0;
    g_ptr_array_remove_index(stack, first - 1);
    return stack->len - (first - 1);
}

static void drop(Machine *machine, guint count)
{
    if (!machine->error)
        g_ptr_array_remove_range(machine->stack, machine->stack->len - count, count);
}

static void move_items(Machine *machine, guint count, PickleValue *container)
{
    if (count && !container->items)
        container->items = g_ptr_array_sized_new(count);
    for (guint depth = count; depth-- > 0;)
        g_ptr_array_add(container->items, peek(machine, depth));
    drop(machine, count);
}

static void collect(Machine *machine, PickleKind kind, guint count)
{
    PickleValue container = {.kind = kind};
    move_items(machine, count, &container);
    push(machine, container);
}

static void append_items(Machine *machine, guint count)
{
    PickleValue *list = peek(machine, count);
    if (require(machine, pickle_is(list, PICKLE_LIST), "appends to what is not a list"))
        move_items(machine, count, list);
}

static void set_items(Machine *machine, guint count)
{
    PickleValue *dict = peek(machine, count);
    if (require(machine, pickle_is(dict, PICKLE_DICT) || pickle_is(dict, PICKLE_CALL), "fills what is not a dict") &&
        require(machine, count % 2 == 0, "has a key without a value"))
        move_items(machine, count, dict);
}

static void push_integer(Machine *machine, gint64 integer)
{
    push(machine, (PickleValue){.kind = PICKLE_INTEGER, .integer = integer});
}

static void push_other(Machine *machine, guint64 size)
{
    take(machine, size);
    push(machine, (PickleValue){.kind = PICKLE_OTHER});
}

static void push_signed(Machine *machine, guint64 size)
{
    if (size > sizeof(gint64)) {
        push_other(machine, size);
        return;
    }
    guint64 sign = size ? (guint64)1 << (8 * size - 1) : 0;
    push_integer(machine, (gint64)((take_unsigned(machine, size) ^ sign) - sign));
}

static void push_string(Machine *machine, guint64 size)
{
    push(machine, (PickleValue){.kind = PICKLE_STRING, .text = (const char *)take(machine, size), .length = size});
}

static gboolean is_name(const PickleValue *value)
{
    return pickle_is(value, PICKLE_STRING) && value->length <= MAX_NAME_PART && !memchr(value->text, 0, value->length);
}

static void push_global(Machine *machine, const PickleValue *module, const PickleValue *name)
{
    if (machine->error || !require(machine, is_name(module) && is_name(name), "has a global without a valid name"))
        return;
    g_autofree char *global =
        g_strdup_printf("%.*s.%.*s", (int)module->length, module->text, (int)name->length, name->text);
    if (machine->allows(global)) {
        const char *kept = g_string_chunk_insert_const(machine->pickle->names, global);
        push(machine, (PickleValue){.kind = PICKLE_GLOBAL, .name = kept});
        return;
    }
    g_autofree char *printable = g_strescape(global, NULL);
    fail(&machine->error, NVFP4_ERROR_BAD_MODEL,
         "%s needs the Python object %s, and only plain tensors are read, so that no code runs. Use a safetensors copy "
         "of it, or if you trust it, load it in PyTorch and save only its state_dict().",
         machine->path, printable);
}

static void push_global_from_lines(Machine *machine)
{
    PickleValue module = take_line(machine), name = take_line(machine);
    push_global(machine, &module, &name);
}

static void push_global_from_stack(Machine *machine)
{
    const PickleValue *name = pop(machine), *module = pop(machine);
    push_global(machine, module, name);
}

static void push_call(Machine *machine)
{
    const PickleValue *arguments = pop(machine), *callee = pop(machine);
    if (require(machine, pickle_is(callee, PICKLE_GLOBAL) && pickle_is(arguments, PICKLE_TUPLE), "has an invalid call"))
        push(machine, (PickleValue){.kind = PICKLE_CALL, .name = callee->name, .argument = arguments});
}

static void remember(Machine *machine, guint64 index)
{
    PickleValue *value = peek(machine, 0);
    if (!require(machine, index < MIN(machine->size, PICKLE_MAX_VALUES), "has a memo entry out of range"))
        return;
    if (index > machine->memo->len && !headroom_check(2 * index * sizeof value, machine->path, &machine->error))
        return;
    if (index >= machine->memo->len)
        g_ptr_array_set_size(machine->memo, (int)index + 1);
    machine->memo->pdata[index] = value;
}

static void recall(Machine *machine, guint64 index)
{
    if (require(machine, index < machine->memo->len && machine->memo->pdata[index], "refers to an unknown value"))
        g_ptr_array_add(machine->stack, machine->memo->pdata[index]);
}

static void step(Machine *machine)
{
    guint opcode = take_unsigned(machine, 1);
    /* clang-format off */
    switch (opcode) {
    case OP_FRAME:            take(machine, 8); break;
    case OP_STOP:             machine->pickle->root = pop(machine); break;
    case OP_MARK:             g_ptr_array_add(machine->stack, NULL); break;
    case OP_POP_MARK:         drop(machine, remove_mark(machine)); break;
    /* BUILD would set attributes, such as a state dict's _metadata. */
    case OP_BUILD:
    case OP_POP:              pop(machine); break;

    case OP_NONE:             push_other(machine, 0); break;
    case OP_BINFLOAT:         push_other(machine, 8); break;
    case OP_SHORT_BINBYTES:   push_other(machine, take_unsigned(machine, 1)); break;
    case OP_BINBYTES:         push_other(machine, take_unsigned(machine, 4)); break;
    case OP_BINBYTES8:
    case OP_BYTEARRAY8:       push_other(machine, take_unsigned(machine, 8)); break;

    case OP_NEWFALSE:         push_integer(machine, 0); break;
    case OP_NEWTRUE:          push_integer(machine, 1); break;
    case OP_BININT1:          push_integer(machine, (gint64)take_unsigned(machine, 1)); break;
    case OP_BININT2:          push_integer(machine, (gint64)take_unsigned(machine, 2)); break;
    case OP_BININT:           push_signed(machine, 4); break;
    case OP_LONG1:            push_signed(machine, take_unsigned(machine, 1)); break;
    case OP_LONG4:            push_signed(machine, take_unsigned(machine, 4)); break;

    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINUNICODE: push_string(machine, take_unsigned(machine, 1)); break;
    case OP_BINSTRING:
    case OP_BINUNICODE:       push_string(machine, take_unsigned(machine, 4)); break;
    case OP_BINUNICODE8:      push_string(machine, take_unsigned(machine, 8)); break;

    case OP_EMPTY_TUPLE:      collect(machine, PICKLE_TUPLE, 0); break;
    case OP_TUPLE1:           collect(machine, PICKLE_TUPLE, 1); break;
    case OP_TUPLE2:           collect(machine, PICKLE_TUPLE, 2); break;
    case OP_TUPLE3:           collect(machine, PICKLE_TUPLE, 3); break;
    case OP_TUPLE:            collect(machine, PICKLE_TUPLE, remove_mark(machine)); break;
    case OP_EMPTY_SET:
    case OP_EMPTY_LIST:       collect(machine, PICKLE_LIST, 0); break;
    case OP_FROZENSET:        collect(machine, PICKLE_LIST, remove_mark(machine)); break;
    case OP_EMPTY_DICT:       collect(machine, PICKLE_DICT, 0); break;
    case OP_APPEND:           append_items(machine, 1); break;
    case OP_ADDITEMS:
    case OP_APPENDS:          append_items(machine, remove_mark(machine)); break;
    case OP_SETITEM:          set_items(machine, 2); break;
    case OP_SETITEMS:         set_items(machine, remove_mark(machine)); break;

    case OP_GLOBAL:           push_global_from_lines(machine); break;
    case OP_STACK_GLOBAL:     push_global_from_stack(machine); break;
    case OP_NEWOBJ:
    case OP_REDUCE:           push_call(machine); break;
    case OP_BINPERSID:        push(machine, (PickleValue){.kind = PICKLE_PERSISTENT, .argument = pop(machine)}); break;

    case OP_MEMOIZE:          remember(machine, machine->memo->len); break;
    case OP_BINPUT:           remember(machine, take_unsigned(machine, 1)); break;
    case OP_LONG_BINPUT:      remember(machine, take_unsigned(machine, 4)); break;
    case OP_BINGET:           recall(machine, take_unsigned(machine, 1)); break;
    case OP_LONG_BINGET:      recall(machine, take_unsigned(machine, 4)); break;
    default:                  require(machine, FALSE, "has an instruction that is not for plain data");
    }
    /* clang-format on */
}

static void value_free(gpointer data)
{
    PickleValue *value = data;
    g_clear_pointer(&value->items, g_ptr_array_unref);
    g_free(value);
}

Pickle *pickle_read(const void *bytes, gsize size, gboolean (*allows)(const char *global), const char *path,
                    GError **error)
{
    const guint8 *start = bytes;
    if (size < 2 || start[0] != OP_PROTO || start[1] < FIRST_PROTOCOL || start[1] > LAST_PROTOCOL) {
        fail(error, NVFP4_ERROR_BAD_MODEL,
             "%s does not hold a pickle of protocol 2 to 5. Download it again, or save it with torch.save's defaults.",
             path);
        return NULL;
    }
    g_autoptr(Pickle) pickle = g_new0(Pickle, 1);
    pickle->values = g_ptr_array_new_with_free_func(value_free);
    pickle->names = g_string_chunk_new(1024);
    g_autoptr(GPtrArray) stack = g_ptr_array_new(), memo = g_ptr_array_new();
    Machine machine = {pickle, bytes, size, .position = 2, stack, memo, allows, path, NULL};
    for (guint done = 0; !pickle->root && !machine.error; done++)
        if (headroom_check_doubling(done, BYTES_AN_INSTRUCTION, path, &machine.error))
            step(&machine);
    pickle->size = machine.position;
    if (!machine.error)
        return g_steal_pointer(&pickle);
    g_propagate_error(error, machine.error);
    return NULL;
}

void pickle_free(Pickle *pickle)
{
    g_ptr_array_unref(pickle->values);
    g_string_chunk_free(pickle->names);
    g_free(pickle);
}

gboolean pickle_is(const PickleValue *value, PickleKind kind)
{
    return value && value->kind == kind;
}

gboolean pickle_is_text(const PickleValue *value, const char *text)
{
    return pickle_is(value, PICKLE_STRING) && value->length == strlen(text) &&
           memcmp(value->text, text, value->length) == 0;
}

guint pickle_count(const PickleValue *value)
{
    return value && value->items ? value->items->len : 0;
}

const PickleValue *pickle_item(const PickleValue *value, guint index)
{
    return index < pickle_count(value) ? value->items->pdata[index] : NULL;
}
