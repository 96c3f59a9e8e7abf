#include <glm/glm.hpp>
#include <glm/gtc/matrix_transform.hpp>
#include <glm/gtc/quaternion.hpp>

// Turns each point about z by a matrix, moves it, and undoes both by a quaternion and an inverse.
extern "C" __global__ void there_and_back(const glm::vec4 *in, glm::vec4 *out) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const glm::vec4 point(i % 7, i % 5, i % 3, 1);
    const glm::vec3 z(0, 0, 1);
    const glm::mat4 move = glm::translate(glm::mat4(1), glm::vec3(1, 2, 3));
    out[2 * i] = move * glm::rotate(glm::mat4(1), 0.01f * i, z) * point;
    out[2 * i + 1] = glm::angleAxis(-0.01f * i, z) * (glm::inverse(move) * out[2 * i]);
}

// The test puts cugl_math.cuh before this file. No call is ambiguous, even with glm's names in scope.
using namespace glm;

#define BOTH_HAVE(a, b) \
    clamp(normalize(cross(a, b)), min(a, b), max(abs(a), floor(b))) * clamp(dot(a, b), 0.0f, length(a))

__global__ void side_by_side(vec3 *theirs, float3 *ours) {
    theirs[0] = BOTH_HAVE(theirs[1], theirs[2]);
    ours[0] = BOTH_HAVE(ours[1], ours[2]);
}
