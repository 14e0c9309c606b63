/* A ggml backend module that plays a GPU. It has its own memory, with a size and a limit per buffer, and has
 * the CPU backend do its sums. fake_engines.py compiles it, and defines the upper-case names used here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ggml-backend-impl.h"

const char compiled_targets[] = TARGETS;

static struct ggml_backend_device device;
static size_t used;
enum { SLOW = 300000 }; /* microseconds, far above the noise of a busy machine */

static int is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void note(const char *event) {
    FILE *journal = fopen(JOURNAL, "a");
    const char *override = getenv("HSA_OVERRIDE_GFX_VERSION"), *visible = getenv("ROCR_VISIBLE_DEVICES");
    fprintf(journal, "%s %d %s %s\n", event, getpid(), override ? override : "-", visible && *visible ? visible : "-");
    fclose(journal);
}

/* ---- Memory ---- */

static void *base_of(ggml_backend_buffer_t buffer) { return buffer->context; }

static void free_buffer(ggml_backend_buffer_t buffer) {
    munmap(buffer->context, buffer->size);
    used -= buffer->size;
}

static void fill_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value, size_t at, size_t size) {
    memset((char *)tensor->data + at, value, size);
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data, size_t at, size_t size) {
    memcpy((char *)tensor->data + at, data, size);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data, size_t at, size_t size) {
    memcpy(data, (char *)tensor->data + at, size);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    /* Gigabytes of cache cost no RAM until they are written. */
    if (value == 0) madvise(buffer->context, buffer->size, MADV_DONTNEED);
    else memset(buffer->context, value, buffer->size);
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    int rocm = is(BACKEND, "ROCm");
    if ((size > BUFFER_LIMIT && !rocm) || used + size > VRAM) {
        note("refused");
        if (rocm) {
            fprintf(stderr, "ggml_backend_cuda_buffer_type_alloc_buffer: allocating %.2f MiB on device 0: "
                            "cudaMalloc failed: out of memory\n", size / 1048576.0);
            return NULL;
        }
        fprintf(stderr, "ggml_vulkan: Device memory allocation of size %zu failed.\n", size);
        fprintf(stderr, "ggml_vulkan: %s: ErrorOutOfDeviceMemory\n",
                size > BUFFER_LIMIT ? "Requested buffer size exceeds device buffer size limit" : "vk::Device::allocateMemory");
        return NULL;
    }
    used += size;
    struct ggml_backend_buffer_i buffer = {
        .free_buffer = free_buffer, .get_base = base_of, .memset_tensor = fill_tensor,
        .set_tensor = set_tensor, .get_tensor = get_tensor, .clear = clear,
    };
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return ggml_backend_buffer_init(type, buffer, memory, size);
}

static const char *type_name(ggml_backend_buffer_type_t type) { return BACKEND "0"; }
static size_t alignment(ggml_backend_buffer_type_t type) { return 128; }
static size_t block_size(ggml_backend_buffer_type_t type) { return (size_t)1 << 30; }

static struct ggml_backend_buffer_type memory_type = {
    {.get_name = type_name, .alloc_buffer = allocate, .get_alignment = alignment, .get_max_size = block_size}, &device,
};

/* ---- Computing ---- */

static void fail_like_rocm(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (is(FAULT, "abort")) {
        fprintf(stderr, "\nrocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: "
                        "Illegal seek for GPU arch : " GFX "\n");
        abort();
    }
    if (is(FAULT, "segfault") || (is(FAULT, "segfault_if_overridden") && getenv("HSA_OVERRIDE_GFX_VERSION"))) {
        raise(SIGSEGV);
    }
    while (is(FAULT, "hang")) pause();
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    static int started;
    if (!started++) note("compute");
    fail_like_rocm(); /* loading goes well; it is the first sum that kills */
    if (is(FAULT, "computes_nothing")) return GGML_STATUS_SUCCESS;
    if (is(FAULT, "unhurried")) usleep(20000);
    int flash = 0, soft_max = 0;
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        flash |= ggml_graph_node(graph, i)->op == GGML_OP_FLASH_ATTN_EXT;
        soft_max |= ggml_graph_node(graph, i)->op == GGML_OP_SOFT_MAX;
    }
    if ((flash && is(FAULT, "slow_flash_attention")) || (soft_max && is(FAULT, "slow_plain_attention"))) usleep(SLOW);
    return ggml_backend_graph_compute(backend->context, graph);
}

static const char *backend_name(ggml_backend_t backend) { return BACKEND "0"; }

static void free_backend(ggml_backend_t backend) {
    ggml_backend_free(backend->context);
    free(backend);
}

static ggml_backend_t start(ggml_backend_dev_t self, const char *parameters) {
    static ggml_guid guid = "stand-in GPU";
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL), backend = malloc(sizeof *backend);
    ggml_backend_reg_t cpu_registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(cpu));
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(cpu_registry, "ggml_backend_set_n_threads"))(cpu, 1);
    *backend = (struct ggml_backend){&guid, {.get_name = backend_name, .free = free_backend, .graph_compute = compute}, self, cpu};
    return backend;
}

/* ---- In a race, a worker that has only the CPU must be slower, though it does the same sums ---- */

static ggml_backend_t (*start_cpu)(ggml_backend_dev_t, const char *);
static enum ggml_status (*compute_on_cpu)(ggml_backend_t, struct ggml_cgraph *);

static enum ggml_status compute_slowly(ggml_backend_t backend, struct ggml_cgraph *graph) {
    usleep(SLOW);
    return compute_on_cpu(backend, graph);
}

static ggml_backend_t start_slow_cpu(ggml_backend_dev_t self, const char *parameters) {
    ggml_backend_t backend = start_cpu(self, parameters);
    compute_on_cpu = backend->iface.graph_compute;
    backend->iface.graph_compute = compute_slowly;
    return backend;
}

static void slow_the_cpu(void) {
    ggml_backend_reg_t cpu = ((ggml_backend_init_t)dlsym(dlopen(CPU_LIBRARY, RTLD_NOW), "ggml_backend_init"))();
    start_cpu = ggml_backend_reg_dev_get(cpu, 0)->iface.init_backend;
    ggml_backend_reg_dev_get(cpu, 0)->iface.init_backend = start_slow_cpu;
}

/* ---- The device ---- */

static const char *device_name(ggml_backend_dev_t self) { return BACKEND "0"; }
static const char *description(ggml_backend_dev_t self) { return DESCRIPTION; }
static enum ggml_backend_dev_type kind(ggml_backend_dev_t self) { return KIND; }
static ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t self) { return &memory_type; }
static bool supports_op(ggml_backend_dev_t self, const struct ggml_tensor *op) { return true; }
static bool supports_type(ggml_backend_dev_t self, ggml_backend_buffer_type_t type) { return type == &memory_type; }

static void memory(ggml_backend_dev_t self, size_t *free, size_t *total) {
    *free = VRAM - used;
    *total = VRAM;
}

static void properties(ggml_backend_dev_t self, struct ggml_backend_dev_props *out) {
    *out = (struct ggml_backend_dev_props){.name = BACKEND "0", .description = DESCRIPTION, .type = KIND, .device_id = PCI};
    memory(self, &out->memory_free, &out->memory_total);
}

static const char *registry_name(ggml_backend_reg_t self) { return BACKEND; }
static ggml_backend_dev_t device_at(ggml_backend_reg_t self, size_t index) { return &device; }

static size_t device_count(ggml_backend_reg_t self) {
    if (is(FAULT, "hidden_by_layer") && !getenv("DISABLE_LAYER_AMD_SWITCHABLE_GRAPHICS_1")) return 0;
    if (is(BACKEND, "Vulkan")) return !is(FAULT, "no_device") && !getenv("VK_LOADER_DRIVERS_DISABLE");
    const char *hip = getenv("HIP_VISIBLE_DEVICES"), *rocr = getenv("ROCR_VISIBLE_DEVICES");
    if (!hip) hip = getenv("CUDA_VISIBLE_DEVICES");
    return !is(FAULT, "no_device") && (!hip || is(hip, "0")) && (!rocr || is(rocr, ROCR_NAME));
}

static struct ggml_backend_reg registry = {
    GGML_BACKEND_API_VERSION, {.get_name = registry_name, .get_device_count = device_count, .get_device = device_at},
};

ggml_backend_reg_t ggml_backend_init(void) {
    device = (struct ggml_backend_device){
        {.get_name = device_name, .get_description = description, .get_memory = memory, .get_type = kind,
         .get_props = properties, .init_backend = start, .get_buffer_type = buffer_type,
         .supports_op = supports_op, .supports_buft = supports_type},
        &registry,
    };
    if (is(BACKEND, "ROCm") && !device_count(&registry)) {
        fprintf(stderr, "ggml_cuda_init: failed to initialize ROCm: no ROCm-capable device is detected\n");
    }
    if (strstr(FAULT, "slow") && !device_count(&registry)) slow_the_cpu();
    return &registry;
}
