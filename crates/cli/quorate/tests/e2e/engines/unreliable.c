/* SoftHSM2, with the faults that files in the current folder ask for, by the names given to ASKED.
 * It adds a line to `logins` for each login, and to `searches` for each search by a key's label. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long word;
/* Enough words for all but C_GenerateKeyPair. */
typedef word (*function)(word, word, word, word, word, word);

enum { INITIALIZE = 0, GET_TOKEN_INFO = 6, LOGIN = 18, CREATE_OBJECT = 20, GET_ATTRIBUTE_VALUE = 24 };
enum { FIND_OBJECTS_INIT = 26, SIGN = 43, GENERATE_KEY_PAIR = 59, DERIVE_KEY = 62, FUNCTIONS = 68 };
enum { CKA_TOKEN = 1, CKA_LABEL = 3, CKA_VALUE = 0x11 };
enum { CKR_GENERAL_ERROR = 5, CKR_DEVICE_ERROR = 0x30, CKR_DEVICE_MEMORY = 0x31, CKR_DEVICE_REMOVED = 0x32 };
enum { CKR_USER_PIN_NOT_INITIALIZED = 0x102 };

struct list { unsigned char version[2]; function at[FUNCTIONS]; };
struct attribute { word type; unsigned char *value; word len; };

static struct list *real, ours;

#define REPLACE(name) static word name(word a, word b, word c, word d, word e, word f)
#define PASS(index) real->at[index](a, b, c, d, e, f)
#define ASKED(fault) (access(fault, F_OK) == 0)
#define ASKED_ONCE(fault) (unlink(fault) == 0)

/* As with a module whose daemon has restarted, only C_Initialize finds the token again. */
static _Atomic int is_cut_off;

static int is_gone(void) { return is_cut_off |= ASKED("gone"); }

REPLACE(initialize) {
    word code = PASS(INITIALIZE);
    if (code == 0) is_cut_off = ASKED("gone") || ASKED_ONCE("blink");
    return code;
}

REPLACE(get_token_info) { return is_gone() || ASKED("hidden") ? CKR_DEVICE_REMOVED : PASS(GET_TOKEN_INFO); }

static void note(const char *file, const char *line) {
    FILE *log = fopen(file, "a");
    fputs(line, log);
    fclose(log);
}

REPLACE(login) {
    note("logins", "login\n");
    while (ASKED("stall")) usleep(10000);
    if (ASKED("glitch")) return CKR_DEVICE_ERROR;
    if (ASKED_ONCE("unread")) return CKR_USER_PIN_NOT_INITIALIZED;
    word code = PASS(LOGIN);
    return code && ASKED("vague") ? CKR_GENERAL_ERROR : code;
}

REPLACE(create_object) {
    struct attribute *all = (struct attribute *)b;
    for (word at = 0; at < c; at++)
        if (all[at].type == CKA_TOKEN && all[at].value[0] && ASKED("full")) return CKR_DEVICE_MEMORY;
    return PASS(CREATE_OBJECT);
}

REPLACE(get_attribute_value) {
    word code = PASS(GET_ATTRIBUTE_VALUE);
    struct attribute *first = (struct attribute *)c;
    if (code == 0 && first->type == CKA_VALUE && first->value && ASKED("lie")) first->value[31] ^= 1;
    return code;
}

REPLACE(find_objects_init) {
    const struct attribute *all = (struct attribute *)b;
    for (word at = 0; at < c; at++)
        if (all[at].type == CKA_LABEL && all[at].len > 11 && memcmp(all[at].value, "quorate-key", 11) == 0)
            note("searches", "search\n");
    return is_gone() ? CKR_DEVICE_REMOVED : PASS(FIND_OBJECTS_INIT);
}

REPLACE(sign) {
    while (ASKED("hang")) usleep(10000);
    word code = is_gone() ? CKR_DEVICE_REMOVED : PASS(SIGN);
    if (code == 0 && d && ASKED("lie")) ((unsigned char *)d)[31] ^= 1;
    return code;
}

static word generate_key_pair(word a, word b, word c, word d, word e, word f, word g, word h) {
    if (ASKED("ponder")) fclose(fopen("pondering", "w"));
    while (ASKED("ponder")) usleep(10000);
    word (*generate)(word, word, word, word, word, word, word, word) = (void *)real->at[GENERATE_KEY_PAIR];
    return generate(a, b, c, d, e, f, g, h);
}

REPLACE(derive_key) {
    while (ASKED("hang")) usleep(10000);
    return is_gone() ? CKR_DEVICE_REMOVED : PASS(DERIVE_KEY);
}

word C_GetFunctionList(struct list **list) {
    word (*get)(struct list **) = dlsym(dlopen(MODULE, RTLD_NOW), "C_GetFunctionList");
    word code = get(&real);
    ours = *real;
    ours.at[INITIALIZE] = initialize;
    ours.at[GET_TOKEN_INFO] = get_token_info;
    ours.at[LOGIN] = login;
    ours.at[CREATE_OBJECT] = create_object;
    ours.at[GET_ATTRIBUTE_VALUE] = get_attribute_value;
    ours.at[FIND_OBJECTS_INIT] = find_objects_init;
    ours.at[SIGN] = sign;
    ours.at[GENERATE_KEY_PAIR] = (void *)generate_key_pair;
    ours.at[DERIVE_KEY] = derive_key;
    *list = &ours;
    return code;
}
