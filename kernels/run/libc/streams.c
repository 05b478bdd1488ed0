// Writes, seeks, reads back, renames and removes a file through <stdio.h>.
#include <stdio.h>

int main(void) {
    printf("missing: %d\n", fopen("missing", "r") == NULL);
    FILE *file = fopen("first", "w+");
    fprintf(file, "%s %d\n", "line", 1);
    fputs("line 2\n", file);
    fwrite("\0\1\377", 1, 3, file);
    printf("wrote %ld\n", ftell(file));

    char text[32];
    fseek(file, 7, SEEK_SET);
    printf("second: %s", fgets(text, sizeof text, file));
    fseek(file, 5, SEEK_END);
    fputc('!', file);
    printf("closed: %d\n", fclose(file));

    fclose(fopen("second", "w"));
    printf("renamed: %d\n", rename("first", "second"));
    printf("old name: %d\n", fopen("first", "r") == NULL);
    file = fopen("second", "a");
    fputs("end", file);
    fclose(file);

    file = fopen("second", "rb");
    printf("removed: %d\n", remove("second"));
    printf("again: %d\n", remove("second"));
    size_t count = fread(text, 1, sizeof text, file);
    for (size_t index = 0; index < count; index++)
        printf("%02x", (unsigned char)text[index]);
    printf("\nend %d, error %d\n", feof(file) != 0, ferror(file) != 0);
    return fclose(file);
}
