/* Parts of Windows that the app's libraries call and Wine 8 lacks. For the test prefix only; never shipped. */
#include <windows.h>

#define EXPORT __declspec(dllexport)

/* bcryptprimitives.dll: random bytes, for extensions written in Rust. */
BOOLEAN WINAPI SystemFunction036(void *bytes, ULONG count);
EXPORT BOOL ProcessPrng(void *bytes, SIZE_T count) { return SystemFunction036(bytes, count); }

/* mscms.dll: the screen has no colour profile. */
EXPORT HANDLE OpenColorProfileW(void) { return NULL; }
EXPORT HANDLE WcsCreateIccProfile(void) { return NULL; }
EXPORT BOOL GetColorProfileFromHandle(void) { return FALSE; }
EXPORT BOOL CloseColorProfile(void) { return TRUE; }

/* Windows.UI.ViewManagement.dll: a UISettings whose colours are black on white, with a blue accent. */
static const GUID IID_IUISettings3 = {
    0x03021be4, 0x5254, 0x4781, {0x81, 0x94, 0x51, 0x68, 0xf7, 0xd0, 0x6d, 0x7b}};
static void **factory, **settings, **colours;

static HRESULT succeed(void) { return S_OK; }

static HRESULT query(void *self, const GUID *wanted, void **result) {
    *result = IsEqualGUID(wanted, &IID_IUISettings3) ? &colours : self;
    return S_OK;
}

static HRESULT activate(void *self, void **result) {
    *result = &settings;
    return S_OK;
}

static HRESULT get_colour(void *self, int kind, DWORD *bgra) {
    *bgra = kind == 0 ? 0xFFFFFFFF : kind == 1 ? 0x000000FF : 0xD77800FF;
    return S_OK;
}

static void *factory_methods[] = {query, [1 ... 5] = succeed, activate};
static void *settings_methods[] = {query, [1 ... 23] = succeed};
static void *colour_methods[] = {query, [1 ... 5] = succeed, get_colour, succeed, succeed};

EXPORT HRESULT DllGetActivationFactory(void *name, void **result) {
    factory = factory_methods, settings = settings_methods, colours = colour_methods;
    *result = &factory;
    return S_OK;
}
